"""The grid on which results are tallied: cells of the first input, and bins of ULP error.

Both are read off a float64's top bits, so the compiled tally needs no search.
"""

import numpy as np

from lossprobe.scoring.floats import Floats, Integers

# Quarter binades where losses change regime, wider steps elsewhere.
_EXPONENTS_BELOW = (-1022, -512, -256, -126, -96, -64, -48, -32, -24, -20, -16, -14, -12, -10)
_EXPONENTS_ABOVE = (11, 12, 13, 14, 15, 16, 24, 32, 48, 64, 96, 120, 127, 128, 256, 512, 1000)
EDGES = np.array(
    [
        0.0,
        *(2.0**exponent for exponent in _EXPONENTS_BELOW),
        *(quarter / 4 * 2.0**exponent for exponent in range(-8, 11) for quarter in range(4, 8)),
        *(2.0**exponent for exponent in _EXPONENTS_ABOVE),
        np.inf,
    ]
)
QUARTER_SHIFT = 50
_QUARTER_STARTS = (np.arange(1 << 13, dtype=np.int64) << QUARTER_SHIFT).view(np.float64)
DISTANCE_BY_QUARTER = (np.searchsorted(EDGES, _QUARTER_STARTS, "right") - 1).astype(np.int64)
"""How many cells from zero a magnitude lies, by its exponent and two leading mantissa bits."""

FIRST_POSITIVE = len(EDGES)
NAN_CELL = 2 * len(EDGES)
CELLS = NAN_CELL + 1

LABEL_CLASSES = 3  # 0, 1, soft
SOFT = 2

# 32 bins an octave from 2^-10 to 2^64 ULP, so a percentile is at most 3.2% too high.
BIN_SHIFT = 47
FIRST_BIN = (1023 - 10) << 5
BINS = 74 << 5


def bin_of(error: float) -> int:
    return min(max(int(np.float64(error).view(np.int64) >> BIN_SHIFT) - FIRST_BIN, 0), BINS - 1)


def bin_ceiling(index: int) -> float:
    if index == BINS - 1:
        return np.inf
    return float(np.int64((FIRST_BIN + index + 1) << BIN_SHIFT).view(np.float64))


def cell_of(x: float) -> int:
    if x != x:
        return NAN_CELL
    distance = DISTANCE_BY_QUARTER[np.float64(abs(x)).view(np.int64) >> QUARTER_SHIFT]
    return int(FIRST_POSITIVE - 1 - distance if x < 0 else FIRST_POSITIVE + distance)


def label_class(z: float) -> int:
    return 0 if z == 0 else 1 if z == 1 else SOFT


def distances(xs: Floats) -> Integers:
    return np.take(DISTANCE_BY_QUARTER, np.abs(xs).view(np.int64) >> QUARTER_SHIFT)
