"""Tallies scored points in compiled code, into arrays of fixed size."""

import functools
from typing import Any

import numpy as np

from lossprobe.oracle.jit import Kernel, jit
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.grid import BINS, CELLS, LABEL_CLASSES, bin_of, cell_of, label_class
from lossprobe.scoring.kinds import DOUBTFUL, Kind, is_scored
from lossprobe.scoring.tally import Cell, CellKey, Layout, Point, Tally

_UNSEEN = -1
_LOWEST, _HIGHEST, _WORST = range(3)
_X, _Z, _GOT, _ERROR, _LENGTH, _POSITION, _STRIDE = range(7)


class Recorder:
    def __init__(self) -> None:
        self._counts = np.full((LABEL_CLASSES, len(Kind), CELLS), _UNSEEN, np.int64)
        self._points = np.empty((*self._counts.shape, 3, _STRIDE + 1))
        self._histogram = np.zeros((LABEL_CLASSES, BINS), np.int64)

    def add(
        self,
        scored: tuple[Floats, Floats, Floats, Floats, Array],
        layout: tuple[int, Array, int],
        weights: Array | int = 1,
        fair: bool = True,
    ) -> None:
        """`scored` is (x, z, got, errors, kinds); `layout` is (length, positions, stride).

        A weight is the number of points of the same kind and cell that a point stands for.
        Points that were chosen for their error are not `fair`, and stay out of the percentiles.
        """
        *floats, kinds = scored
        length, positions, stride = layout
        _compiled()(
            *(np.require(each, np.float64, ["C", "W"]) for each in floats),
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

    def drain(self) -> Tally:
        """What has been added since the last call."""
        seen = np.nonzero(self._counts != _UNSEEN)
        tally = Tally(histogram=self._histogram.copy())
        columns = (*seen, self._counts[seen], self._points[seen])
        for label, kind, cell, count, roles in zip(
            *(each.tolist() for each in columns), strict=True
        ):
            points = (Point(*role[:4], Layout(*map(int, role[4:]))) for role in roles)  # type: ignore[call-arg]
            tally.entries[CellKey(label, Kind(kind), cell)] = Cell(count, *points)
        self._counts.fill(_UNSEEN)
        self._histogram.fill(0)
        return tally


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
    """The orderings are those of `Cell.merged`."""
    for at in range(len(xs)):
        x, z, error, kind = xs[at], zs[at], errors[at], kinds[at] % DOUBTFUL
        kind, label, cell = np.uint64(kind), np.uint64(label_class(z)), np.uint64(cell_of(x))
        # Unsigned indices spare Numba the wrap-around of negative ones.
        first = counts[label, kind, cell] == _UNSEEN
        counts[label, kind, cell] += weights[at] + first
        if fair and is_scored(kinds[at], gots[at]) and np.isfinite(x):
            histogram[label, bin_of(error)] += weights[at]
        for role in range(3):
            if role == _LOWEST:
                old = points[label, kind, cell, role, _X]
                ahead, tied = x < old, x == old and z < points[label, kind, cell, role, _Z]
            elif role == _HIGHEST:
                old = points[label, kind, cell, role, _X]
                ahead, tied = x > old, x == old and z > points[label, kind, cell, role, _Z]
            else:
                old = points[label, kind, cell, role, _ERROR]
                ahead, tied = error > old, False
                if error == old:
                    old = points[label, kind, cell, role, _X]
                    tied = abs(x) < abs(old) or (
                        x == old and z < points[label, kind, cell, role, _Z]
                    )
            if first or ahead or tied:
                points[label, kind, cell, role, _X] = x
                points[label, kind, cell, role, _Z] = z
                points[label, kind, cell, role, _GOT] = gots[at]
                points[label, kind, cell, role, _ERROR] = error
                points[label, kind, cell, role, _LENGTH] = length
                points[label, kind, cell, role, _POSITION] = positions[at]
                points[label, kind, cell, role, _STRIDE] = stride
