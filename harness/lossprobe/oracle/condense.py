"""Cuts a scored block of adjacent floats, of several kinds, down to the points that a tally keeps.

Recording each point would cost several times what scoring it did.
"""

import functools
from typing import Any

import numpy as np

from lossprobe.oracle.jit import Kernel, jit
from lossprobe.scoring.floats import Array, Floats, Integers
from lossprobe.scoring.grid import bin_of
from lossprobe.scoring.kinds import DOUBTFUL, is_scored


def condense(
    errors: Floats, kinds: Array, got: Array, histogram: Integers
) -> tuple[Integers, Integers]:
    """Positions, and how many points each stands for. Every error goes into `histogram`.

    They are each kind's first, last and worst point, and every point that is in doubt.
    """
    table = np.zeros((DOUBTFUL, 4), np.int64)
    _compiled(got.itemsize)(errors, kinds, got, table, histogram)
    seen, doubtful = table[table[:, 0] > 0], np.flatnonzero(kinds >= DOUBTFUL)
    weights = seen[:, :1] * [0, 0, 1]
    return np.append(seen[:, 1:], doubtful), np.append(weights, np.ones_like(doubtful))


@functools.cache
def _compiled(output_bytes: int) -> Kernel:
    return jit(_fill_table, str(output_bytes))


def _fill_table(errors: Any, kinds: Any, got: Any, table: Any, histogram: Any) -> None:
    """A row for each kind: its count, and its first, last and worst position."""
    peaks = np.full(DOUBTFUL, -1.0)
    for at in range(len(kinds)):
        kind = kinds[at]
        if is_scored(kind, got[at]):
            histogram[np.uint64(bin_of(errors[at]))] += 1
        if kind < DOUBTFUL:
            if not table[kind, 0]:
                table[kind, 1] = at
            table[kind, 0] += 1
            table[kind, 2] = at
            if errors[at] > peaks[kind]:
                peaks[kind], table[kind, 3] = errors[at], at
