"""An `--inputs` file as the predictions and labels of a catalogued function."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lossprobe.catalog.functions import Function
from lossprobe.config.values import MOST_ITEMS
from lossprobe.errors import LossprobeError
from lossprobe.inputs.archives import Archive, Stored
from lossprobe_references.formats import FORMATS

# Names that can only mean the loss's own arguments, and then names that features may have too.
_INPUT_NAMES = (
    "logits?|probs?|probabilities|(y_)?(pred|hat|score)s?|predictions",
    "x|p|inputs?|outputs?|arr_0",
)
_LABEL_NAMES = "labels?|targets?|y_true", "z|y|t|arr_1"
WIDEST_ROW = 1024
"""Wider rows are judged as a whole call: mpmath takes up to a second for each that it checks."""
_SAMPLE = 4096  # entries, to tell what an array holds


def by_meaning(keys: Collection[str]) -> tuple[list[str], list[str]]:
    """The names that may be the predictions, and those that may be the labels."""

    def matching(pattern: str) -> list[str]:
        return [key for key in keys if re.fullmatch(pattern, key, re.IGNORECASE)]

    inputs = matching(_INPUT_NAMES[0]) or matching(_INPUT_NAMES[1]) * (len(keys) <= 2)
    return inputs, matching(_LABEL_NAMES[0]) or matching(_LABEL_NAMES[1])


class InputFile:
    def __init__(self, archive: Archive) -> None:
        self.name, keys = archive.name, [*archive.arrays]
        inputs, labels = by_meaning(keys)
        if len(keys) == 1 and not labels:
            inputs = keys
        elif not len(inputs) == len(labels) == 1:
            raise LossprobeError(
                f"{self.name} holds {', '.join(keys) or 'nothing'}, and it is not clear which "
                "the loss takes: name the arrays logits and labels, one of each"
            )
        self.keys = inputs + labels
        self._keys = [*filter(None, inputs + labels)]
        self.arrays = [*map(archive.numbers, inputs + labels)]
        self._inputs = archive.arrays[inputs[0]]
        self._labels = archive.arrays[labels[0]] if labels else None
        dtype = self.arrays[0].dtype.name
        self.dtypes = (dtype,) if dtype in FORMATS else None

    def suits(self, function: Function, named: bool) -> bool:
        """Whether to measure it item by item. Wide rows are, only if the function is `named`."""
        wide = function.rows and (self.arrays[0].shape or (1,))[-1] > WIDEST_ROW
        return not function.whole and (named or not wide)

    def describe(self, function: Function) -> str:
        inputs, labels, *_ = self.arrange(function)
        names = self._keys or ["its array"]
        if inputs.part == 0:
            names = ["column 0", "column 1"]
        taken = f"{names[0]} as {'probabilities' if function.of_probabilities else 'logits'}"
        return f"from {self.name}: {taken}" + (f", {names[1]} as labels" if labels else "")

    def _check_roles(self, function: Function) -> None:
        """Refuses arrays whose names or values say that they are not what they would be used as."""
        name, wanted = "".join(self._keys[:1]).lower(), function.of_probabilities
        if function.compiled and name.startswith("logit" if wanted else "prob"):
            takes = "probabilities" if wanted else "logits"
            raise LossprobeError(
                f"{self.name} holds {self._keys[0]}, but {function.name} takes {takes}"
            )
        if name == "arr_0" and self._labels is not None:
            first, second = (array.flat[:_SAMPLE].astype(float) for array in self.arrays)
            if np.isin(first, (0, 1)).all() and (second % 1).any():
                raise LossprobeError(
                    f"{self.name} seems to hold the labels first: name the arrays logits and labels"
                )

    def arrange(self, function: Function) -> tuple[Stored, Stored | None, int, int]:
        """The inputs, the labels, the number of elements or rows, and the entries in each."""
        inputs, labels = self._inputs, self._labels if function.labelled else None
        shape = inputs.open().shape
        self._check_roles(function)
        if (
            function.labelled
            and not function.rows
            and labels is None
            and len(shape) == 2 == shape[1]
        ):
            pairs = inputs.open()[:_SAMPLE].astype(float)
            if len(pairs) > 1 and np.allclose(pairs.sum(axis=1), 1, atol=0.01):
                raise LossprobeError(
                    f"{self.name} seems to hold the probabilities of two classes, and no labels: "
                    "save a .npz with arrays probs and labels"
                )
            return replace(inputs, part=0), replace(inputs, part=1), shape[0], 1
        if function.rows and (labels is None or len(shape) < 2 or not 2 <= shape[-1] <= MOST_ITEMS):
            raise LossprobeError(
                f"{self.name}: {function.name} needs logits of shape (rows, classes), with 2 to "
                f"{MOST_ITEMS:,} classes, and labels"
            )
        if labels is not None:
            given = labels.open().shape
            fitting = [shape, shape[:-1]] if function.rows else [shape]
            if _squeezed(given) not in map(_squeezed, fitting):
                raise LossprobeError(f"{self.name}: logits have shape {shape}, but labels {given}")
        width = shape[-1] if function.rows else 1
        return inputs, labels, inputs.open().size // width, width


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
