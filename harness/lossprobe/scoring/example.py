"""The inputs of one call, singly and in blocks, and where each lies on the tally's grid."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lossprobe.catalog.functions import Function
from lossprobe.scoring.floats import Array, Floats

type Shape = tuple[int, ...]
type Block = Sequence[Array]
"""Many examples of one shape: an array for each argument, with an example at each first index."""

BATCH_CLASSES = 2
"""The length of the rows in a batch that is reduced."""


class Example(NamedTuple):
    """A value for each argument of a signature: an element, a row, or a batch of either."""

    values: tuple[tuple[float, ...], ...]
    """Each argument's entries. For a batch, those of a few items."""
    shapes: tuple[Shape, ...]
    """Each argument's, in one item."""
    batch: int | None = None
    """The number of items up to which those are repeated, for one call that reduces them."""

    @classmethod
    def of(cls, *inputs: ArrayLike) -> Example:
        arrays = [np.asarray(given, np.float64) for given in inputs]
        values = tuple(tuple(array.ravel().tolist()) for array in arrays)
        return cls(values, tuple(array.shape for array in arrays))

    @classmethod
    def at(cls, block: Block, index: int) -> Example:
        return cls.of(*(array[index] for array in block))

    @classmethod
    def batch_of(cls, items: Sequence[Example], size: int) -> Example:
        columns = zip(*(item.values for item in items[:size]), strict=True)
        return cls(tuple(sum(column, ()) for column in columns), items[0].shapes, size)

    @property
    def is_scalar(self) -> bool:
        return self.batch is None and not any(self.shapes)

    @property
    def length(self) -> int:
        """The items that `values` holds."""
        return max(len(self.values[0]) // math.prod(self.shapes[0]), 1)

    @property
    def size(self) -> int:
        """The entries of one item, in all its arguments."""
        return sum(map(math.prod, self.shapes))

    @property
    def inputs(self) -> list[Any]:
        """As a reference takes them: a number for a scalar, else the entries."""
        return [entries[0] if self.is_scalar else entries for entries in self.values]

    def block(self, count: int = 1) -> list[Floats]:
        """Its items, repeated up to `count`."""
        pairs = zip(self.values, self.shapes, strict=True)
        return [np.resize(entries, (count, *shape)) for entries, shape in pairs]

    def items(self) -> list[Example]:
        block = self.block(self.length)
        return [self.at(block, index) for index in range(self.length)]

    def counts(self) -> Counter[Example]:
        """How often each item stands in the batch."""
        items, counts = self.items(), Counter[Example]()
        repeats, extra = divmod(self.batch or 1, len(items))
        for index, item in enumerate(items):
            counts[item] += repeats + (index < extra)
        return +counts

    def item_with(self, element: int) -> tuple[Example, int | None]:
        """The item that holds an entry of the prediction, and that entry's index in it."""
        index, within = divmod(element, math.prod(self.shapes[0]))
        return self.items()[index], within if self.shapes[0] else None

    def replaced(self, argument: int, entries: Iterable[float]) -> Example:
        before, after = self.values[:argument], self.values[argument + 1 :]
        return self._replace(values=(*before, tuple(entries), *after))


def coordinates(function: Function, block: Block) -> tuple[Floats, Floats]:
    """Each example's position and label on the grid. Those of scalars are the scalars themselves.

    A row lies at its largest |x|, or at its label's probability. Its label is 1, or 0.5 if soft.
    A whole call lies at its largest |input|, and has no label.
    """
    if function.whole:
        pairs = zip(function.signature, block, strict=True)
        sizes = [
            np.abs(array).reshape(len(array), -1).max(axis=1)
            for one, array in pairs
            if one.continuous
        ]
        return np.max(sizes, axis=0), np.zeros(len(block[0]))
    if not function.rows:
        return block[0], block[1] if function.labelled else np.zeros(len(block[0]))
    x, labels = block
    position = np.abs(x).max(axis=1)
    if function.of_probabilities:
        position = np.where(np.isnan(position), np.nan, x[np.arange(len(x)), labels.argmax(axis=1)])
    return position, np.where(((labels > 0) & (labels < 1)).any(axis=1), 0.5, 1.0)


def coordinates_of(function: Function, example: Example) -> tuple[float, float]:
    """A batch lies at its largest input, and at its softest label."""
    if example.is_scalar:
        return example.values[0][0], example.values[1][0] if function.labelled else 0.0
    positions, labels = coordinates(function, example.block(example.length))
    if example.batch is None:
        return float(positions[0]), float(labels[0])
    odd = float(telltales(np.array(example.values[:1]))[0])
    position = max(example.values[0], key=abs) if math.isfinite(odd) else odd
    return position, float(labels[np.abs(labels - 0.5).argmin()])


def telltales(rows: Floats) -> Floats:
    """The one entry of each row that `classify` must see: a NaN, an infinity, else the smallest."""
    sizes = np.where(np.isnan(rows), -2, np.where(np.isinf(rows), -1, np.abs(rows)))
    return np.asarray(rows[np.arange(len(rows)), np.where(rows == 0, np.inf, sizes).argmin(axis=1)])
