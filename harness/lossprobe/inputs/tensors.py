"""Whole calls, drawn by role: from size, and from structure such as ties, offsets and masks."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from lossprobe.catalog.signature import CLASSES, UNIT, Argument, Signature
from lossprobe.scoring.example import Block, Shape
from lossprobe.scoring.floats import Array, Floats, finite_ordinals, from_ordinals, snap
from lossprobe_references.formats import Format

Sizes = Mapping[str, int]
"""The length of each named axis."""

SMALLEST_REAL = 2.0**-24
"""A smaller real that is not 0 is extreme: training holds none, and its square may underflow."""
_EXTREME, _INFINITE = 0.03, 0.05  # shares of the examples
_SIGNED = ("logits", "masked-logits", "real", "embedding")


def shape_of(argument: Argument, sizes: Sizes) -> Shape:
    return tuple(int(axis) if axis.isdigit() else sizes[axis] for axis in argument.axes)


def sizes_of(signature: Signature, shapes: Sequence[Shape]) -> dict[str, int]:
    pairs = zip(signature, shapes, strict=True)
    return {
        axis: size
        for one, shape in pairs
        for axis, size in zip(one.axes, shape, strict=True)
        if not axis.isdigit()
    }


def is_extreme(signature: Signature, block: Block, format: Format, whole: bool = True) -> Array:
    """Whether each example has an input outside its working range."""
    extreme = np.zeros(len(block[0]), bool)
    for argument, array in zip(signature, block, strict=True):
        if argument.role != "index":
            (low, high), flat = snap(argument.working, format), array.reshape(len(array), -1)
            outside = (flat < low) | (flat > high) | np.isinf(flat)
            outside &= (flat != -np.inf) | (argument.role != "masked-logits")
            if argument.role in ("positive", "log-probs") and not argument.bounds:
                outside |= flat == 0
            elif whole and argument.role in (*_SIGNED, "boxes") and not argument.bounds:
                outside |= (np.abs(flat) < SMALLEST_REAL) & (flat != 0)
            extreme |= outside.any(axis=1)
            if argument.role == "boxes" and not argument.bounds:  # most losses ask for an area
                corners = array.reshape(len(array), -1, 2, 2)
                extreme |= (corners[:, :, 0] >= corners[:, :, 1]).any(axis=(1, 2))
    return extreme


def class_place(argument: Argument) -> int:
    """The axis of a block, counted from the end, over which a simplex sums."""
    return argument.axes.index(CLASSES) - len(argument.axes) if CLASSES in argument.axes else -1


def normalised(argument: Argument, array: Floats) -> Floats:
    if argument.role != "simplex" or not argument.axes:
        return array
    totals = array.sum(axis=class_place(argument), keepdims=True)
    return np.asarray(np.where(totals > 0, array / totals, 1 / array.shape[class_place(argument)]))


class Generator:
    """Draws blocks of one shape."""

    def __init__(
        self,
        signature: Signature,
        sizes: Sizes,
        format: Format,
        rng: np.random.Generator,
        classes: int = 0,
    ) -> None:
        """`classes` is the number that an index may take, where no axis is named for them."""
        self._signature, self._sizes, self._format, self._rng = signature, sizes, format, rng
        self._classes, self._count = sizes.get(CLASSES) or classes or fixed_classes(signature), 0

    def _chance(self, share: float, shape: Shape, per: str = "example") -> Array:
        lengths = {
            "example": (1,) * len(shape),
            "row": (*shape[:-1], 1)[: len(shape)],
            "entry": shape,
        }[per]
        return self._rng.random((self._count, *lengths), np.float32) < share

    def _spread(self, low: float, high: float, shape: Shape, per: str = "example") -> Floats:
        """Even in the exponent."""
        lengths = shape if per == "entry" else (1,) * len(shape)
        return np.exp2(self._rng.uniform(low, high, (self._count, *lengths)))

    def mild(self, count: int = 1) -> list[Floats]:
        """Ordinary values with no ties, for trial calls."""
        self._count, block = count, []
        for argument in self._signature:
            shape = (count, *shape_of(argument, self._sizes))
            unit = self._rng.uniform(0.1, 0.9, shape)
            if argument.role == "index":
                low, high = self._index_range(argument)
                block.append(self._rng.integers(low, high + 1, shape).astype(float))
                continue
            sides = np.indices(shape).sum(axis=0) % 2
            values = {
                **dict.fromkeys(_SIGNED, 4 * unit - 2),
                **{"probs": unit, "simplex": normalised(argument, unit), "log-probs": np.log(unit)},
                **{
                    "positive": 2 * unit,
                    "count": np.ceil(4 * unit),
                    "binary": 1.0 - sides,
                    "sign": 1.0 - 2 * sides,
                },
                "boxes": unit + np.resize([0, 0, 1, 1], shape),
            }[argument.role]
            least, most = argument.range
            if ((values < least) | (values > most)).any():
                start = least if math.isfinite(least) else most - 4
                values = start + unit * min(most - start, 4)
            block.append(self._finished(argument, values))
        return block

    def draw(self, count: int, patterns: int = 0, extremes: bool = True) -> list[Floats]:
        """With `patterns`, the discrete arguments take only so many values, each in one run."""
        self._count, drawn = count, dict[Argument, Floats]()
        for argument in sorted(self._signature, key=lambda one: one.continuous):
            shape = shape_of(argument, self._sizes)
            values = self._of_role(argument, shape, drawn)
            if not argument.continuous and patterns:
                values = values[np.arange(count) * min(patterns, count) // count]
            for other, given in drawn.items() if argument.continuous else ():
                values = self._related(argument, values, other, given)
            drawn[argument] = self._within(argument, values, shape)
        for argument in self._signature if extremes else ():
            drawn[argument] = self._with_extremes(argument, drawn[argument], drawn)
        return [self._finished(argument, drawn[argument]) for argument in self._signature]

    def mutate(self, parents: Block) -> list[Floats]:
        """Nearby examples, in which zeros stay zero and equal entries equal."""
        self._count, block = len(parents[0]), []
        reach, phase = self._spread(-14, -1, ()), self._rng.uniform(1, 9, self._count)
        for argument, array in zip(self._signature, parents, strict=True):
            if argument.continuous:
                shift = (np.sin(array.T * 1e3 * phase + phase) * reach).T
                moved = array ** (1 + shift) if argument.range == UNIT else array * (1 + shift)
                moved = (
                    np.sort(moved.reshape(-1, 2, 2), axis=1).reshape(array.shape)
                    if argument.role == "boxes"
                    else moved
                )
                array = np.where(
                    np.isfinite(array), self._clipped(argument, normalised(argument, moved)), array
                )
            block.append(self._finished(argument, array))
        return block

    def _finished(self, argument: Argument, values: Floats) -> Floats:
        if argument.role == "index":
            return values
        largest = self._format.largest
        rounded = snap(
            np.where(np.isinf(values), values, np.clip(values, -largest, largest)), self._format
        )
        underflows = (rounded == 0) & (values > 0) & (argument.role == "positive")
        return np.where(underflows, self._format.smallest, rounded)

    def _clipped(self, argument: Argument, values: Floats) -> Floats:
        low, high = argument.working
        high = (
            min(high, -self._format.smallest) if argument.role == "log-probs" and high < 0 else high
        )
        values = np.clip(values, low, high)
        tiny = argument.role in _SIGNED and not argument.bounds
        return np.where(np.abs(values) < SMALLEST_REAL, 0, values) if tiny else values

    def _within(self, argument: Argument, values: Floats, shape: Shape) -> Floats:
        """A range that the user names is filled to both its ends, however far they lie."""
        if argument.role == "index":
            return values
        if argument.bounds:
            ends = finite_ordinals(tuple(snap(argument.bounds, self._format)), self._format)
            anywhere = from_ordinals(
                self._rng.integers(*ends, values.shape, endpoint=True), self._format
            )
            low, high = from_ordinals(ends, self._format)
            share = self._rng.random(values.shape)
            inside = (values >= low) & (values <= high) & ~self._chance(0.3, shape)
            values = np.where(inside, values, low * (1 - share) + high * share)
            values = np.where(self._chance(0.15, shape), anywhere, values)
            values = np.where(
                self._chance(0.03, shape, "entry"), np.where(share < 0.5, low, high), values
            )
        return self._clipped(argument, values if argument.continuous else np.rint(values))

    def _reals(self, shape: Shape, pointed: Array | None = None) -> Floats:
        chance, rng, full = self._chance, self._rng, (self._count, *shape)
        scale = np.where(
            chance(0.4, shape), self._spread(-1, 5, shape), self._spread(-6, 10, shape)
        )
        scale = np.where(chance(0.05, shape), self._spread(-20, -6, shape), scale)
        scale = np.where(chance(0.2, shape), self._spread(-10, 10, shape, "entry"), scale)
        values: Array = rng.standard_normal(full, np.float32) * scale
        values = np.where(chance(0.1, shape), np.rint(values), values)
        if shape:
            values = np.where(chance(0.04, shape, "row"), values[..., :1], values)  # ties
            values = np.where(chance(0.04, shape), values[:, :1], values)  # equal rows
            leader = chance(1 / shape[-1], shape, "entry") if pointed is None else pointed
            values = values + (chance(0.3, shape) & leader) * self._spread(0, 10, shape)
        sign = np.where(chance(0.5, shape), 1, -1)
        values = values + chance(0.15, shape) * sign * self._spread(2, 10, shape)
        zeros = chance(0.08, shape) & chance(0.4, shape, "entry")
        return np.asarray(
            np.where(zeros | chance(0.02, shape) | chance(0.015, shape, "row"), 0, values)
        )

    def _index_range(self, argument: Argument) -> tuple[int, int]:
        low, high = argument.range
        return int(max(low, 0)), int(self._classes - 1 if math.isinf(high) else high)

    def _pointed(self, argument: Argument, drawn: dict[Argument, Floats]) -> Array | None:
        """The entries that the labels point at, if this argument has their classes."""
        for other, labels in drawn.items():
            if other.role == "simplex" and other.axes == argument.axes and other != argument:
                return labels > 0
            if (
                other.role == "index"
                and len(argument.axes) > 0
                and labels[0].size * self._classes
                == math.prod(shape := shape_of(argument, self._sizes))
            ):
                axis = (
                    class_place(argument)
                    if CLASSES in argument.axes
                    else -1
                    if shape[-1] == self._classes
                    else 1 - len(shape)
                )
                kept = [1 if at == axis % len(shape) else size for at, size in enumerate(shape)]
                if math.prod(kept) == labels[0].size:
                    classes = np.arange(self._classes).reshape(-1, *[1] * (-axis - 1))
                    return np.asarray(labels.reshape(self._count, *kept) == classes)
        return None

    def _of_role(self, argument: Argument, shape: Shape, drawn: dict[Argument, Floats]) -> Floats:
        chance, rng, role, full = self._chance, self._rng, argument.role, (self._count, *shape)
        if role in ("binary", "sign"):  # empty, sparse, even and full masks
            shares = rng.choice([0, 0.1, 0.5, 0.5, 0.5, 0.9, 1], (self._count, *[1] * len(shape)))
            return np.where(rng.random(full) < shares, 1.0, -1.0 * (role == "sign")) + 0.0
        if role == "index":
            low, high = self._index_range(argument)
            labels = rng.integers(low, high + 1, full).astype(float)
            labels = np.where(
                chance(0.1, shape),
                labels.reshape(self._count, -1)[:, 0].reshape(-1, *[1] * len(shape)),
                labels,
            )
            ignored = chance(0.1, shape) | (chance(0.3, shape) & chance(0.4, shape, "entry"))
            return np.where(
                ignored & (-math.inf < argument.range[0] < 0), argument.range[0], labels
            )
        if role == "count":
            return np.floor(self._spread(-2, 10, shape) * rng.random(full) * 2) * ~chance(
                0.15, shape, "entry"
            )
        if role == "positive":
            near = np.exp(rng.standard_normal(full)) * self._spread(-20, 20, shape)
            wide = np.where(chance(0.5, shape), near, self._spread(-20, 20, shape, "entry"))
            return np.where(chance(0.3, shape), self._spread(-4, 4, shape, "entry"), wide)
        reals = self._reals(shape, self._pointed(argument, drawn))
        if role == "boxes":
            corners, sides = np.split(np.abs(reals), 2, axis=-1)
            return np.concatenate([corners, corners + sides], axis=-1)
        if role in _SIGNED:
            return reals
        axis = class_place(argument) if shape else ()
        shifted = reals - reals.max(axis=axis, keepdims=True)
        log_softmax = shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
        if role == "simplex":
            return normalised(
                argument, np.where(chance(0.15, shape), shifted == 0, np.exp(log_softmax))
            )
        if role == "log-probs":
            spread = np.where(
                chance(0.5, shape),
                self._spread(-100, 10, shape, "entry"),
                self._spread(-12, 7, shape, "entry"),
            )
            return np.where(
                chance(0.3 * (len(shape) > 1), shape),
                log_softmax,
                np.where(chance(0.3, shape), -np.abs(reals), -spread),
            )
        values = np.where(chance(0.2, shape), rng.random(full), 1 / (1 + np.exp(-reals)))
        values = np.where(chance(0.1, shape) & chance(0.6, shape, "entry"), np.rint(values), values)
        return np.where(chance(0.05, shape), chance(0.5, shape), values)

    def _related(
        self, argument: Argument, values: Floats, other: Argument, given: Floats
    ) -> Floats:
        """Equal, nearly equal, parallel or opposite to an earlier argument, whole or by rows."""
        shape, chance = values.shape[1:], self._chance
        alike = other.role == argument.role or (other.role, argument.role) in (
            ("binary", "probs"),
            ("count", "positive"),
        )
        if given.shape != values.shape or not alike:
            return values
        noise = self._rng.standard_normal(values.shape) * self._spread(
            -self._format.precision, -2, shape
        )
        copy = np.where(chance(0.5, shape), given, given * (1 + noise))
        if argument.role in _SIGNED:
            factor = np.where(chance(0.3, shape), -1, 1) * self._spread(-3, 3, shape)
            copy = np.where(chance(0.25, shape), given * factor, copy)
        elif argument.role == "probs":
            copy = np.where(chance(0.25, shape), 1 - copy, copy)
        elif argument.role == "boxes":
            copy = np.sort(copy.reshape(-1, 2, 2), axis=1).reshape(copy.shape)
        chosen = chance(0.15, shape) | (chance(0.1, shape) & chance(0.5, shape, "row"))
        return normalised(argument, np.where(chosen, copy, values))

    def _with_extremes(
        self, argument: Argument, values: Floats, drawn: dict[Argument, Floats]
    ) -> Floats:
        shape, chance, format = values.shape[1:], self._chance, self._format
        if not argument.continuous or argument.range == UNIT:
            return values
        for other, counts in drawn.items() if argument.role == "positive" else ():
            if other.role == "count" and other.axes == argument.axes and not argument.bounds:
                values = np.where(chance(_EXTREME, shape) & (counts == 0), 0, values)  # no rate
        if not argument.bounds:
            far = np.where(
                chance(0.7, shape),
                self._spread(1, format.emax, shape),
                self._spread(format.emin, -10, shape),
            )
            scaled = np.clip(values * far, -format.largest, format.largest)
            values = np.where(chance(_EXTREME, shape), scaled, values)
        if argument.role == "masked-logits" or (
            argument.role in ("logits", "log-probs") and not argument.bounds
        ):
            pointed = self._pointed(argument, drawn)
            masked = chance(0.3 if argument.role == "masked-logits" else _INFINITE, shape) & chance(
                0.5, shape, "entry"
            )
            # A labelled class stays, or else the largest, unless the logits are plain ones.
            top = (
                values == values.max(axis=class_place(argument), keepdims=True) if shape else False
            )
            kept = (
                top & (argument.role == "masked-logits")
                if pointed is None
                else pointed | (top & ~pointed.any(axis=class_place(argument), keepdims=True))
            )
            values = np.where(masked & ~kept, -np.inf, values)
        if argument.role == "logits" and not argument.bounds:
            values = np.where(
                chance(_INFINITE / 5, shape) & chance(0.5, shape, "entry"), np.inf, values
            )
        return values


def fixed_classes(signature: Signature) -> int:
    """For a loss with a fixed number of classes: the fixed axis that its labels lack."""
    labelled = {
        axis for argument in signature if argument.role == "index" for axis in argument.axes
    }
    sizes = (
        axis for one in signature if one.continuous for axis in one.axes[::-1] if axis.isdigit()
    )
    return next((int(size) for size in sizes if size not in labelled and size != "1"), 2)
