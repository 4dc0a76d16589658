"""Tallies scored points in compiled code, into arrays of fixed size."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lossprobe.oracle.jit import Kernel, jit
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.grid import BINS, CELLS, LABEL_CLASSES, bin_of, cell_of, label_class
from lossprobe.scoring.kinds import DOUBTFUL, Kind, is_scored
from lossprobe.scoring.tally import Cell, CellKey, Layout, Point, Tally, severity

_UNSEEN = -1
_FIELDS = 7  # of a kept point: position, label, error, output, and the three of its layout
MakePoint = Callable[[float, float, float, float, Layout], Point]
"""Gives a kept point its example."""


class Recorder:
    def __init__(self) -> None:
        self._counts = np.full((LABEL_CLASSES, len(Kind), CELLS), _UNSEEN, np.int64)
        self._points = np.empty((*self._counts.shape, 3, _FIELDS))
        self._histogram = np.zeros((LABEL_CLASSES, BINS), np.int64)

    def add(
        self,
        scored: tuple[Floats, Floats, Floats, Floats, Array],
        layout: tuple[int, Array, int],
        weights: Array | int = 1,
        fair: bool = True,
    ) -> None:
        """`scored` is (positions, labels, got, errors, kinds); `layout` is (length, at, stride).

        A weight is the number of points of the same kind and cell that a point stands for.
        Points that were chosen for their error are not `fair`, and stay out of the percentiles.
        """
        *floats, kinds = scored
        length, positions, stride = layout
        _compiled()(
            *(np.require(value, np.float64, ["C", "W"]) for value in floats),
            np.require(kinds, np.uint8, ["C", "W"]),
            np.require(positions, np.int64, ["C", "W"]),
            np.full(len(kinds), weights, np.int32),
            length,
            stride,
            fair,
            self._counts,
            self._points,
            self._histogram,
        )

    def drain(self, make: MakePoint) -> Tally:
        """What has been added since the last call."""
        seen = np.nonzero(self._counts != _UNSEEN)
        tally = Tally(histogram=self._histogram.copy())
        columns = (*seen, self._counts[seen], self._points[seen])
        for label, kind, cell, count, roles in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            points = [make(*role[:4], Layout(*map(int, role[4:]))) for role in roles]  # type: ignore[call-arg]
            tally.cells[CellKey(label, Kind(kind), cell)] = Cell(count, *points)
        self.clear()
        return tally

    def clear(self) -> None:
        self._counts.fill(_UNSEEN)
        self._histogram.fill(0)


@functools.cache
def _compiled() -> Kernel:
    return jit(_add)


def _add(
    xs: Any,
    zs: Any,
    gots: Any,
    errors: Any,
    kinds: Any,
    positions: Any,
    weights: Any,
    length: int,
    stride: int,
    fair: bool,
    counts: Any,
    points: Any,
    histogram: Any,
) -> None:
    for at in range(len(xs)):
        x, z, error = xs[at], zs[at], errors[at]
        # Unsigned indices spare Numba the wrap-around of negative ones.
        label = np.uint64(label_class(z))
        key = label, np.uint64(kinds[at] % DOUBTFUL), np.uint64(cell_of(x))
        first = counts[key] == _UNSEEN
        counts[key] += weights[at] + first
        if fair and is_scored(kinds[at], gots[at]) and np.isfinite(x):
            histogram[label, bin_of(error)] += weights[at]
        lowest = points[(*key, 0, 0)], points[(*key, 0, 1)]
        highest = points[(*key, 1, 0)], points[(*key, 1, 1)]
        worst = points[(*key, 2, 0)], points[(*key, 2, 1)], points[(*key, 2, 2)]
        beaten = (x, z) < lowest, (x, z) > highest, severity(x, z, error) > severity(*worst)
        for role in range(3):
            if first or beaten[role]:
                kept = x, z, error, gots[at], float(length), float(positions[at]), float(stride)
                for slot in range(_FIELDS):
                    points[(*key, role, slot)] = kept[slot]
