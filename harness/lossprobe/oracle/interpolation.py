"""Polynomials that stand in for the oracle over blocks of consecutive float32 values.

A block spans 1/256 of a binade, where any of our functions is nearly a polynomial. The oracle is
evaluated at 6 Chebyshev nodes for the fit, and at the 7 extrema between and beyond them, where an
interpolant's error peaks. A block that misses the tolerance there gets the full oracle instead.
"""

from typing import NamedTuple

import numpy as np

from lossprobe.oracle.kernels import settings, truth_kernel
from lossprobe.oracle.lanes import WIDTH, Lanes
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats

TERMS = 6
_TOLERANCE = 2.0**-37  # of the result: 0.00012 ULP of float32
_NEGLIGIBLE = 1e-100  # to 32 bits; left in, it would make slow subnormal coefficients

_NODES = np.cos(np.pi * np.arange(2 * TERMS + 1) / (2 * TERMS))
_FIT = np.linalg.inv(np.vander(_NODES[1::2], TERMS, increasing=True))
_AT_EXTREMA = np.vander(_NODES[::2], TERMS, increasing=True)

CENTRE, RADIUS, LABEL, CALM_MISS, ULP, NEEDS_NUMBER, ROUNDS_TO = range(3 * TERMS, 3 * TERMS + 7)


class Fits(NamedTuple):
    rows: Floats
    """For each block, the polynomials in [-1, 1] for value, magnitude and allowance, and then:
    its CENTRE, RADIUS and LABEL; the CALM_MISS below which an output needs no closer look; the ULP;
    NEEDS_NUMBER if nothing could excuse a NaN or an infinity; the infinity that it all ROUNDS_TO.
    """
    usable: Array
    differences: bool
    """Whether any magnitude is more than the size of its value."""


def fit_blocks(expected: Expected, firsts: Floats, lasts: Floats, label: float) -> Fits:
    centres, radii = (firsts + lasts) / 2, (lasts - firsts) / 2
    nodes = centres[:, None] + radii[:, None] * _NODES
    xs = np.resize(nodes, -(-nodes.size // WIDTH) * WIDTH)
    outputs = np.empty((3, len(xs)))
    truth_kernel(expected)(settings(expected), xs, np.full_like(xs, label), *outputs)
    outputs[np.abs(outputs) < _NEGLIGIBLE] = 0
    truths = outputs[:, : nodes.size].reshape(3, *nodes.shape)
    values, magnitudes, allowances = truths

    # Fitted as offsets from the middle node, so that the fit's own rounding is negligible.
    middle = truths[..., TERMS, None]
    fits = (truths[..., 1::2] - middle) @ _FIT.T
    fits[..., :1] += middle
    misses = np.abs(fits @ _AT_EXTREMA.T - truths[..., ::2]).max(axis=2)
    size = np.maximum(magnitudes.min(axis=1), expected.format.smallest_normal)
    coarse_size = np.maximum(allowances.min(axis=1), np.maximum(size, 1))
    usable = (misses <= _TOLERANCE * np.array([size, size, coarse_size])).all(axis=0)
    misread = (np.abs(firsts) < expected.limits.flushed_below) | (
        0 < label < expected.limits.flushed_below
    )
    needs_number = ~misread & (np.abs(values).max(axis=1) < expected.format.largest * 0.999)
    overflows = np.abs(values).min(axis=1) > expected.format.largest * 1.001
    rounds_to = np.where(overflows, np.copysign(np.inf, values[:, 0]), np.nan)
    constants = (
        centres,
        radii,
        np.full_like(centres, label),
        *_calm(expected, fits[1], label),
        needs_number,
        rounds_to,
    )
    differences = bool((np.abs(values) != magnitudes)[usable].any())
    return Fits(np.column_stack([*fits, *constants]), usable, differences)


def _calm(expected: Expected, magnitudes: Floats, label: float) -> tuple[Floats, Floats]:
    """The absolute error that is certainly fine anywhere in each block, and the ULP there."""
    format, doubt = expected.format, float(Lanes.binade_doubt)
    swing = np.abs(magnitudes[:, 1:]).sum(axis=1) + 2 * doubt * magnitudes[:, 0]
    least, most = magnitudes[:, 0] - swing, magnitudes[:, 0] + swing
    finest, coarsest = (
        np.ldexp(
            1.0,
            np.frexp(np.clip(bound, format.smallest_normal, format.largest))[1] - format.precision,
        )
        for bound in (least, most)
    )
    doubt *= 2**format.precision
    # An error of 1 ULP may be a flush, and with two ULPs to choose from, the
    # largest miss need not be the largest error.
    flushable = (least < 2 * format.smallest_normal) | (expected.flushes and 0 < label < 1)
    budget = np.where(flushable, min(expected.budget, 1), expected.budget)
    return np.where(finest == coarsest, budget - doubt, doubt) * finest, finest
