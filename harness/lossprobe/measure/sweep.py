"""Varies the first scalar over a range of bit patterns, and holds the rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, Evaluator, Scored, evaluator_for
from lossprobe.scoring.example import Block, coordinates
from lossprobe.scoring.floats import Array, Floats, dtype_of, to_ordinals
from lossprobe.scoring.grid import label_class
from lossprobe.scoring.tally import Tally

SPAN = 1 << 25
"""Bit patterns a task: long enough to bury its fixed costs, short enough for a progress bar."""
_POINTS_AN_APPEAL = 1 << 17  # keeps mpmath under one point in 100,000


def pieces(first: int, end: int, span: int) -> Iterator[tuple[int, int]]:
    """The start and length of each part of a range, cut at the multiples of `span`."""
    for start in range(first // span * span, end, span):
        yield max(start, first), min(start + span, end) - max(start, first)


def bit_ranges(case: Case) -> list[tuple[int, int]]:
    """The patterns of every input of the domain, as ranges without their ends."""
    format = case.expected.format
    low, high, infinity = to_ordinals([*case.domain, math.inf], format).tolist()
    sign = 1 << (format.bits - 1)
    ranges = [(max(low, 0), high + 1), (sign + max(-high, 0), sign - low + (low < 0))]
    if case.tests_nan:
        ranges += [(infinity + 1, sign), (sign + infinity + 1, 2 * sign)]
    joined: list[tuple[int, int]] = []
    for first, end in sorted(span for span in ranges if span[1] > span[0]):
        joined.append((joined.pop()[0], end) if joined and joined[-1][1] == first else (first, end))
    return joined


def is_interpolable(case: Case) -> bool:
    expected = case.expected
    return (
        expected.format.bits == 32 and expected.function.catalogued and not case.convention.looped
    )


@dataclass(frozen=True)
class Sweep:
    case: Case
    held: tuple[float, ...]
    first: int
    points: int

    @property
    def label(self) -> float:
        return self.held[0] if self.held else 0.0

    def block(self, patterns: Array) -> Block:
        dtype = dtype_of(self.case.expected.format)
        x = patterns.astype(f"u{dtype.itemsize}", copy=False).view(dtype).astype(np.float64)
        return [x, *(np.full(len(x), value) for value in self.held)]

    def scored(self, block: Block, got: Array, scores: tuple[Floats, Array]) -> Scored:
        return Scored(*coordinates(self.case.expected.function, block), got, *scores)

    @property
    def appeals(self) -> int:
        plentiful = self.case.expected.format.bits == 32 and not self.case.expected.function.own
        return max(self.points // _POINTS_AN_APPEAL, 4) if plentiful else 4096

    def run(self) -> Tally:
        case, end = self.case, self.first + self.points
        evaluator = evaluator_for(case, self.appeals)
        if case.expected.function.own:
            evaluator.screen.samples = False  # type: ignore[attr-defined]
        # Whole aligned blocks lie within a binade and within a cell of the tally.
        start = min(-(-self.first // BLOCK) * BLOCK, end)
        whole = range(start, end - BLOCK + 1, BLOCK)
        remaining = list(whole)
        if whole and is_interpolable(case) and not case.quarantine:
            remaining = self._interpolate(evaluator, whole)
        tail = whole[-1] + BLOCK if whole else start
        for first, stop in [
            (self.first, start),
            *((at, at + BLOCK) for at in remaining),
            (tail, end),
        ]:
            if stop > first:
                evaluator.measure(self.block(np.arange(first, stop, dtype=np.uint64)))
        return evaluator.finish()

    def _interpolate(self, evaluator: Evaluator, blocks: range) -> list[int]:
        """Measures the blocks that the fast path can, and returns the others."""
        from lossprobe.oracle.blocks import Blocks
        from lossprobe.oracle.condense import condense
        from lossprobe.oracle.interpolation import fit_blocks
        from lossprobe.oracle.screen import Screen

        firsts = np.array(blocks)
        ends = self.block(firsts)[0], self.block(firsts + BLOCK - 1)[0]
        fits = fit_blocks(evaluator.expected, *ends, self.label)
        scorer = Blocks(evaluator.expected, fits)
        histogram = evaluator.tally.histogram[label_class(self.label)]
        remaining: list[int] = firsts[~fits.usable].tolist()
        for index in np.flatnonzero(fits.usable).tolist():
            block = self.case.block(*scorer.inputs(blocks[index], self.label))
            evaluator.announce(block)
            try:
                got, _ = evaluator.caller(block)
            except Raised:
                remaining.append(blocks[index])
                continue
            if got.dtype != np.float32 or not got.flags.carray:
                got = np.require(got, "f4" if got.dtype == np.float32 else "f8", ["C", "W", "A"])
            if not scorer.score(index, got):
                kept, weights = condense(scorer.errors, scorer.kinds, got, histogram)
                block, got = self.block(kept + blocks[index]), got[kept]
                scores = evaluator.screen.review(
                    block, got, scorer.errors[kept], scorer.kinds[kept]
                )
                evaluator.recorder.add(
                    self.scored(block, got, scores), (BLOCK, kept, 1), weights, False
                )

        digested, places, got, weights = scorer.digests()
        block = self.block(firsts[digested] + places)
        # A screen of its own, so that mixed blocks cannot have used up the self-checks.
        scores = Screen(evaluator.expected, appeals=0).score(block, got)
        scorer.verify(*scores)
        evaluator.recorder.add(self.scored(block, got, scores), (BLOCK, places, 1), weights)
        return remaining
