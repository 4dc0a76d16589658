"""Scores blocks of consecutive float32 values against a polynomial through the oracle.

A block spans 1/256 of a binade, where any of our functions is nearly a polynomial. The oracle is
evaluated at 6 Chebyshev nodes for the fit, and at the 7 extrema between and beyond them, where an
interpolant's error peaks. A block that misses the tolerance there gets the full oracle instead.
"""

import functools
from typing import Any

import numpy as np

from lossprobe.oracle.compiling import Kernel, jit, vectorise
from lossprobe.oracle.frame import Column, Variable
from lossprobe.oracle.kernels import settings, truth_kernel
from lossprobe.oracle.lanes import WIDTH
from lossprobe.oracle.number import where
from lossprobe.oracle.scorer import load_limits, score
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.kinds import DOUBTFUL
from lossprobe.scoring.target import Target

BLOCK = 1 << 15
_TERMS = 6
_TOLERANCE = 2.0**-37  # of the result: 0.00012 ULP of float32
_NEGLIGIBLE = 1e-100  # to 32 bits; left in, it would make slow subnormal coefficients

_NODES = np.cos(np.pi * np.arange(2 * _TERMS + 1) / (2 * _TERMS))
_FIT = np.linalg.inv(np.vander(_NODES[1::2], _TERMS, increasing=True))
_AT_EXTREMA = np.vander(_NODES[::2], _TERMS, increasing=True)
_HALF = (BLOCK - 1) / 2
_FIRST_LANES = (np.arange(WIDTH) - _HALF) / _HALF

# A block of one kind is tallied from a digest: its ends, its worst point, and an even sample for
# the percentiles, offset so that it meets every pattern of low bits.
_SAMPLES = 128
_SAMPLED = np.arange(_SAMPLES) * (BLOCK // _SAMPLES) + np.arange(_SAMPLES) * 99 % (
    BLOCK // _SAMPLES
)
DIGEST_WEIGHTS = np.array([0, 0, 0, *[BLOCK // _SAMPLES] * _SAMPLES], np.int32)

# A row of the fit: the polynomials for value, magnitude and leverage, then these.
_CENTRE, _RADIUS, _LABEL = range(3 * _TERMS, 3 * _TERMS + 3)


class Interpolation:
    """Fits for blocks that run from `firsts` to `lasts`."""

    def __init__(self, target: Target, firsts: Floats, lasts: Floats, label: float) -> None:
        self._settings = settings(target)
        centres, radii = (firsts + lasts) / 2, (lasts - firsts) / 2
        nodes = centres[:, None] + radii[:, None] * _NODES
        xs = np.resize(nodes, -(-nodes.size // WIDTH) * WIDTH)
        outputs = np.empty((3, len(xs)))
        truth_kernel(target)(self._settings, xs, np.full_like(xs, label), *outputs)
        outputs[np.abs(outputs) < _NEGLIGIBLE] = 0
        truths = outputs[:, : nodes.size].reshape(3, *nodes.shape)

        # Fitted as offsets from the middle node, so that the fit's own rounding is negligible.
        middle = truths[..., _TERMS, None]
        fits = (truths[..., 1::2] - middle) @ _FIT.T
        fits[..., :1] += middle
        misses = np.abs(fits @ _AT_EXTREMA.T - truths[..., ::2]).max(axis=2)
        size = np.maximum(truths[1].min(axis=1), target.format.smallest_normal)
        coarse_size = np.maximum(np.abs(truths[2]).min(axis=1), np.maximum(size, 1))
        self.usable = (misses <= _TOLERANCE * np.array([size, size, coarse_size])).all(axis=0)
        self._fits = np.column_stack([*fits, centres, radii, np.full_like(centres, label)])
        self._differences = bool((np.abs(truths[0]) != truths[1])[self.usable].any())

        self.errors, self.kinds = np.empty(BLOCK), np.empty(BLOCK, np.uint8)
        self.digests = np.empty((len(firsts), 4, len(DIGEST_WEIGHTS)))
        """For each block: positions, outputs, errors and kinds."""
        self._scratch = self.errors, self.kinds, np.empty(2 * WIDTH), _FIRST_LANES

    def score(self, block: int, got: Array) -> bool:
        """Fills `errors` and `kinds` for contiguous float32 or float64 outputs.

        True if the block is of one undoubted kind, so that its digest can stand for it.
        """
        run = _compiled(got.itemsize, self._differences)
        return bool(
            run(self._settings, self._fits[block], got, *self._scratch, self.digests[block])
        )


@functools.cache
def _compiled(output_bytes: int, differences: bool) -> Kernel:
    def trace(
        settings: Column,
        fit: Column,
        gots: Column,
        errors: Column,
        kinds: Column,
        peaks: Column,
        first_lanes: Column,
    ) -> None:
        limits = load_limits(settings)
        values, magnitudes, leverages = (
            [fit.spread(_TERMS * part + term) for term in range(_TERMS)] for part in range(3)
        )
        centre, radius, z = map(fit.spread, (_CENTRE, _RADIUS, _LABEL))
        start = first_lanes.load(0)
        offset, peak, peak_offset = (Variable(z.like(initial)) for initial in (0, -1, 0))
        with gots.each() as at:
            t = offset.get().fma(1 / _HALF, start)
            exact = t.polynomial(values)
            truth = exact, t.polynomial(magnitudes) if differences else abs(exact)
            leverage = functools.partial(t.polynomial, leverages)
            error, kind = score(t.fma(radius, centre), z, gots.load(at), truth, leverage, limits)
            errors.store(at, error)
            kinds.store(at, kind)
            higher = error > peak.get()
            peak.set(where(higher, error, peak.get()))
            peak_offset.set(where(higher, offset.get(), peak_offset.get()))
            offset.set(offset.get() + WIDTH)
        peaks.store(0, peak.get())
        peaks.store(WIDTH, peak_offset.get())

    return jit(_score_block, f"{output_bytes}_{differences}", traced=vectorise(trace))


traced: Any = None  # each variant has its own


def _score_block(
    settings: Any, fit: Any, got: Any, errors: Any, kinds: Any, peaks: Any, lanes: Any, digest: Any
) -> Any:
    traced((settings, fit, got, errors, kinds, peaks, lanes))
    kind, others = kinds[0], np.uint8(0)
    for at in range(BLOCK):
        others = np.uint8(others | (kinds[at] ^ kind))
    worst = 0
    for lane in range(WIDTH):
        at = int(peaks[WIDTH + lane]) + lane
        if errors[at] > errors[worst] or (errors[at] == errors[worst] and at < worst):
            worst = at
    for slot in range(_SAMPLES + 3):
        at = _SAMPLED[slot - 3] if slot >= 3 else (0, BLOCK - 1, worst)[slot]
        digest[0, slot] = at
        digest[1, slot] = got[at]
        digest[2, slot] = errors[at]
        digest[3, slot] = kinds[at]
    return others == 0 and kind < DOUBTFUL
