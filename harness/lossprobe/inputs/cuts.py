"""Smaller calls cut from a whole one, along the named axes of its signature."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from lossprobe.catalog.signature import CLASSES, Signature, predictions
from lossprobe.inputs.tensors import sizes_of
from lossprobe.scoring.floats import Array

type Cut = Mapping[str, Sequence[int]]
"""For some axes, the indices to keep, in order."""


def cut_out(signature: Signature, arrays: Sequence[Array], cut: Cut) -> list[Array]:
    """A cut of the classes must keep the labelled ones, which are numbered anew."""
    parts = []
    for argument, array in zip(signature, arrays, strict=True):
        for at, axis in enumerate(argument.axes):
            if axis in cut:
                array = array.take(cut[axis], at)
        if CLASSES in cut and argument.role == "index":
            renumbered = np.searchsorted(cut[CLASSES], array).astype(array.dtype)
            array = np.where(np.isin(array, cut[CLASSES]), renumbered, array)
        parts.append(array)
    return parts


def lengths(signature: Signature, arrays: Sequence[Array]) -> dict[str, int]:
    return dict(sizes_of(signature, [array.shape for array in arrays]))


def item_axes(signature: Signature) -> list[str]:
    axes = signature[predictions(signature)[0]].axes
    return [axis for axis in dict.fromkeys(axes) if axis != CLASSES and not axis.isdigit()]


def split(signature: Signature, arrays: Sequence[Array], most: int) -> list[Cut]:
    """Even parts of about `most` entries, by the leading axes."""
    sizes, entries = lengths(signature, arrays), sum(array.size for array in arrays)
    choices = []
    for axis in item_axes(signature):
        count = min(math.ceil(entries / most), sizes[axis])
        ends = [sizes[axis] * at // count for at in range(count + 1)]
        choices += [[(axis, range(*pair)) for pair in itertools.pairwise(ends)]] * (count > 1)
        entries //= count
    return [*map(dict, itertools.product(*choices))]


def is_empty(signature: Signature, arrays: Sequence[Array]) -> bool:
    """Whether all labels are ignored or masked, so that a mean over them is 0/0."""
    return any(
        bool((array < 0).all())
        if argument.role == "index"
        else ("mask" in argument.name or "weight" in argument.name) and not array.any()
        for argument, array in zip(signature, arrays, strict=True)
    )


def leading_classes(signature: Signature, arrays: Sequence[Array], count: int) -> set[int]:
    """Those that are labelled, and `count` each of the largest and of the smallest."""
    kept, classes = set[int](), lengths(signature, arrays)[CLASSES]
    for argument, array in zip(signature, arrays, strict=True):
        if argument.role == "index":
            kept.update(array[(array >= 0) & (array < classes)].tolist())
        elif CLASSES in argument.axes:
            by_class = np.moveaxis(array, argument.axes.index(CLASSES), 0).reshape(classes, -1)
            values = by_class.astype(np.float64)
            for sizes in (-values.max(axis=1), values.min(axis=1)):
                kept.update(np.argsort(sizes, kind="stable")[:count].tolist())
    return kept
