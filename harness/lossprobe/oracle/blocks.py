"""Scores blocks of consecutive float32 inputs, fused with their polynomials.

Most blocks are of one kind throughout. Such a block is tallied from a digest: its ends, its worst
point, and an even sample for the percentiles. The full oracle scores each digest again.
"""

import functools
import math
from typing import Any

import numpy as np

from lossprobe.oracle.frame import Column, Variable
from lossprobe.oracle.interpolation import (
    CALM_MISS,
    CENTRE,
    LABEL,
    NEEDS_NUMBER,
    RADIUS,
    ROUNDS_TO,
    TERMS,
    ULP,
    Fits,
)
from lossprobe.oracle.jit import Kernel, jit, vectorise
from lossprobe.oracle.kernels import settings
from lossprobe.oracle.lanes import WIDTH, Lanes
from lossprobe.oracle.number import where
from lossprobe.oracle.scorer import load_limits, score, within_range
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.kinds import DOUBTFUL, Kind
from lossprobe.scoring.self_check import check_digest

BLOCK = 1 << 15
_HALF = (BLOCK - 1) / 2
_SAMPLES = 32
_GAP = BLOCK // _SAMPLES
_WORST = 2  # its slot in a digest
# The sample is offset so that it meets every pattern of low bits.
_POSITIONS = np.array([0, BLOCK - 1, 0, *(at * _GAP + at * 99 % _GAP for at in range(_SAMPLES))])
_WEIGHTS = np.array([0, 0, 0, *[_GAP] * _SAMPLES], np.int32)
_MIXED = -1


class Blocks:
    def __init__(self, expected: Expected, fits: Fits) -> None:
        self._settings, self._fits = settings(expected), fits
        self.errors, self.kinds = np.empty(BLOCK), np.empty(BLOCK, np.uint8)
        """Those of the last block, if it was mixed."""
        self._patterns, self._labels = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.float32)
        self._fill = _compiled_fill()
        self._lanes = np.arange(3.0 * WIDTH)  # each lane's number; room for its peak and the place
        self._digests = np.empty((len(fits.rows), 2, len(_POSITIONS)))
        self._claims = np.full((len(fits.rows), 2), float(_MIXED))

    def inputs(self, first: int, label: float) -> tuple[Array, Array]:
        """Logits from bit pattern `first` on, and labels, in buffers that each call refills."""
        self._fill(self._patterns, first, self._labels, label)
        return self._patterns.view(np.float32), self._labels

    def score(self, block: int, got: Array) -> bool:
        """Whether the block is of one undoubted kind. `got` is contiguous float32 or float64."""
        _compiled(got.itemsize, self._fits.differences)(
            self._settings,
            self._fits.rows,
            got,
            self.errors,
            self.kinds,
            self._lanes,
            self._digests,
            self._claims,
            block,
        )
        return bool(self._claims[block, 0] != _MIXED)

    def digests(self) -> tuple[Array, Array, Floats, Array]:
        """For every point that stands for a block: the block, its position, output and weight."""
        blocks = np.flatnonzero(self._claims[:, 0] != _MIXED)
        positions, got = self._digests[blocks].transpose(1, 0, 2).reshape(2, -1)
        return (
            np.repeat(blocks, len(_POSITIONS)),
            positions.astype(np.int64),
            got,
            np.tile(_WEIGHTS, len(blocks)),
        )

    def verify(self, errors: Floats, kinds: Array) -> None:
        """Holds what was claimed for each block against the full oracle's scores of its digest."""
        codes, peaks = self._claims[self._claims[:, 0] != _MIXED].T[..., None]
        scores = (column.reshape(-1, len(_POSITIONS)) for column in (errors, kinds))
        is_peak = np.arange(len(_POSITIONS)) == _WORST
        check_digest("the polynomials of a float32 sweep", codes, peaks, is_peak, *scores)


class _Walk:
    """A traced pass over a block, which leaves each lane's highest error and its position."""

    def __init__(self, lanes: Column) -> None:
        self._lanes = lanes
        self._position = Variable(lanes.load(0))
        self._peak, self._peak_position = (Variable(lanes.load(0).like(start)) for start in (-1, 0))

    @property
    def t(self) -> Any:
        return self._position.get().fma(1 / _HALF, -1)

    def advance(self, error: Lanes) -> None:
        higher = error > self._peak.get()
        self._peak.set(where(higher, error, self._peak.get()))
        self._peak_position.set(where(higher, self._position.get(), self._peak_position.get()))
        self._position.set(self._position.get() + WIDTH)

    def finish(self) -> None:
        self._lanes.store(WIDTH, self._peak.get())
        self._lanes.store(2 * WIDTH, self._peak_position.get())


def _polynomial(fit: Column, part: int) -> list[Lanes]:
    return [fit.spread(TERMS * part + term) for term in range(TERMS)]


def _trace_misses(settings: Column, fit: Column, gots: Column, lanes: Column) -> None:
    """Absolute errors alone, at a quarter of the cost of scoring."""
    limits, values, walk = load_limits(settings.spread), _polynomial(fit, 0), _Walk(lanes)
    with gots.each() as at:
        got = gots.load(at)
        walk.advance(
            where(within_range(got, limits), abs(walk.t.polynomial(values) - got), math.inf)
        )
    walk.finish()


def _trace_scores(
    differences: bool,
    settings: Column,
    fit: Column,
    gots: Column,
    lanes: Column,
    errors: Column,
    kinds: Column,
) -> None:
    limits, walk = load_limits(settings.spread), _Walk(lanes)
    values, magnitudes, allowances = (_polynomial(fit, part) for part in range(3))
    centre, radius, z = map(fit.spread, (CENTRE, RADIUS, LABEL))
    with gots.each() as at:
        t = walk.t
        exact = t.polynomial(values)
        truth = exact, t.polynomial(magnitudes) if differences else abs(exact)
        allowance = functools.partial(t.polynomial, allowances)
        error, kind = score(t.fma(radius, centre), z, gots.load(at), truth, allowance, limits)
        errors.store(at, error)
        kinds.store(at, kind)
        walk.advance(error)
    walk.finish()


@functools.cache
def _compiled(output_bytes: int, differences: bool) -> Kernel:
    return jit(
        _score_block,
        f"{output_bytes}_{differences}",
        find_misses=vectorise(_trace_misses),
        find_scores=vectorise(functools.partial(_trace_scores, differences)),
    )


@functools.cache
def _compiled_fill() -> Kernel:
    return jit(_fill)


def _fill(patterns: Any, first: int, labels: Any, label: float) -> None:
    for at in range(BLOCK):
        patterns[at] = first + at
    for at in range(BLOCK):
        labels[at] = label


find_misses: Any = None  # each variant has its own
find_scores: Any = None


def _score_block(
    settings: Any,
    fits: Any,
    got: Any,
    errors: Any,
    kinds: Any,
    lanes: Any,
    digests: Any,
    claims: Any,
    block: int,
) -> None:
    fit, kind, peak, worst = fits[block], Kind.OK.value, 0.0, 0
    # Failures come in runs, so after a failing block the first pass would only be wasted.
    first_pass = int(block > 0 and claims[block - 1, 0] > Kind.OK.value)
    if got[0] == fit[ROUNDS_TO] or (fit[NEEDS_NUMBER] and not np.isfinite(got[0])):
        alike = 0
        for at in range(BLOCK):
            alike += (got[at] == got[0]) | (np.isnan(got[at]) & np.isnan(got[0]))
        if alike == BLOCK:
            first_pass = 2
            if fit[NEEDS_NUMBER]:
                kind = Kind.NAN.value if np.isnan(got[0]) else Kind.OVERFLOW.value
    for thorough in range(first_pass, 2):
        if thorough:
            find_scores((settings, fit, got, lanes, errors, kinds))
        else:
            find_misses((settings, fit, got, lanes))
        peak = -1.0
        for lane in range(WIDTH):
            error, position = lanes[WIDTH + lane], int(lanes[2 * WIDTH + lane])
            if error > peak or (error == peak and position < worst):
                peak, worst = error, position
        if not thorough and peak < fit[CALM_MISS]:
            peak /= fit[ULP]
            break
        if thorough:
            kind, others = kinds[0], np.uint8(0)
            for at in range(BLOCK):
                others = np.uint8(others | (kinds[at] ^ kinds[0]))
            if others or kind >= DOUBTFUL:
                return
    claims[block, 0], claims[block, 1] = kind, peak
    for slot in range(len(_POSITIONS)):
        at = worst if slot == _WORST else _POSITIONS[slot]
        digests[block, 0, slot], digests[block, 1, slot] = at, got[at]
