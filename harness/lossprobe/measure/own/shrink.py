"""Reduces a failing whole call to a small one with simple values."""

import math
from collections.abc import Callable

import numpy as np

from lossprobe.catalog.signature import CLASSES
from lossprobe.inputs.tensors import normalised, sizes_of
from lossprobe.measure.case import Case
from lossprobe.scoring.example import Example
from lossprobe.scoring.floats import Integers, snap
from lossprobe.scoring.tally import Point

Fails = Callable[[Example], Point | None]
_MOST_VALUES = 32  # distinct ones that are simplified
_SIMPLE = (0.0, 1.0, 0.5, -1.0)


def shrink_call(case: Case, point: Point, fails: Fails, reshapes: bool) -> Point:
    """`fails` gives an example's point if it fails as this one does."""
    signature = case.expected.function.signature
    for axis in sizes_of(signature, point.example.shapes) if reshapes else ():
        point = _shorten(case, point, axis, fails)
    for at, argument in enumerate(signature):
        values = [*dict.fromkeys(point.example.values[at])]
        for value in (
            values[:_MOST_VALUES] if argument.continuous and argument.role != "simplex" else ()
        ):
            point = _simplify(case, point, at, value, fails)
    return point


def _shorten(case: Case, point: Point, axis: str, fails: Fails) -> Point:
    """Drops halves, then smaller parts, of one axis."""
    least = 2 if axis == CLASSES else 1
    least = min(least, *(dict(sizes)[axis] for sizes in case.sizes))
    least = max(least, min(dict(sizes)[axis] for sizes in case.sizes))
    parts = 2
    while (
        length := sizes_of(case.expected.function.signature, point.example.shapes)[axis]
    ) > least:
        chunks = np.array_split(np.arange(length), min(parts, length))
        kept = (np.delete(np.arange(length), chunk) for chunk in chunks[::-1])
        shorter = (
            _selected(case, point.example, axis, some) for some in kept if len(some) >= least
        )
        if found := next(filter(None, map(fails, filter(None, shorter))), None):
            point = found
        elif parts >= min(length, 8):
            break
        else:
            parts *= 2
    return point


def _selected(case: Case, example: Example, axis: str, kept: Integers) -> Example | None:
    """None if it would drop a labelled class."""
    arrays, expected = [], case.expected
    for argument, array in zip(expected.function.signature, example.block(), strict=True):
        for place in (at for at, name in enumerate(argument.axes, 1) if name == axis):
            array = np.take(array, kept, axis=place)
        if axis == CLASSES and argument.role == "index" and math.isinf(argument.range[1]):
            if not np.isin(array[array >= 0], kept).all():
                return None
            array = np.where(array < 0, array, np.searchsorted(kept, array))
        arrays.append(
            snap(normalised(argument, array), expected.format)
            if argument.role == "simplex"
            else array
        )
    return Example.at(arrays, 0)


def _simplify(case: Case, point: Point, at: int, value: float, fails: Fails) -> Point:
    """Equal values change together, in all arguments of the role, so that ties stay."""
    signature, format = case.expected.function.signature, case.expected.format
    if value in _SIMPLE or value not in point.example.values[at]:
        return point
    rounded = [float(f"{value:.{digits}g}") for digits in (1, 2, 3)] if math.isfinite(value) else []
    for simple in dict.fromkeys(snap([*_SIMPLE, *rounded], format).tolist()):
        if simple == value:
            break
        example, (low, high) = point.example, signature[at].range
        for other, argument in enumerate(signature):
            if argument[1::2] == signature[at][1::2]:
                example = example.replaced(
                    other, (simple if x == value else x for x in example.values[other])
                )
        boxes = (
            np.reshape(example.values[at], (-1, 2, 2))
            if signature[at].role == "boxes"
            else np.zeros((1, 2, 2))
        )
        allowed = low <= simple <= high and (
            simple or signature[at].role not in ("positive", "log-probs")
        )
        if allowed and (boxes[:, 0] <= boxes[:, 1]).all() and (found := fails(example)):
            return found
    return point
