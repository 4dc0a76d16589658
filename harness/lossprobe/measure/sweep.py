"""Every float in a range of bit patterns, at one label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, Evaluator
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.grid import label_class
from lossprobe.scoring.tally import Tally

SPAN = 1 << 25
"""Bit patterns a task: long enough to bury its fixed costs, short enough for a progress bar."""
_POINTS_AN_APPEAL = 1 << 17  # keeps mpmath under one point in 100,000


def pieces(first: int, end: int, span: int) -> Iterator[tuple[int, int]]:
    """The start and length of each part of a range, cut at the multiples of `span`."""
    for start in range(first // span * span, end, span):
        yield max(start, first), min(start + span, end) - max(start, first)


def is_interpolable(case: Case) -> bool:
    expected = case.expected
    return expected.format.bits == 32 and expected.function.compiled and not case.convention.looped


@dataclass(frozen=True)
class Sweep:
    case: Case
    label: float
    first: int
    points: int

    @property
    def appeals(self) -> int:
        plentiful = self.case.expected.format.bits == 32
        return max(self.points // _POINTS_AN_APPEAL, 4) if plentiful else 4096

    def run(self) -> Tally:
        case, end = self.case, self.first + self.points
        evaluator = Evaluator(case, self.appeals)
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
                x = floats(np.arange(first, stop, dtype=np.uint64), evaluator)
                evaluator.measure(x, np.full(len(x), self.label))
        return evaluator.finish()

    def _interpolate(self, evaluator: Evaluator, blocks: range) -> list[int]:
        """Measures the blocks that the fast path can, and returns the others."""
        from lossprobe.oracle.blocks import Blocks
        from lossprobe.oracle.condense import condense
        from lossprobe.oracle.interpolation import fit_blocks
        from lossprobe.oracle.screen import Screen

        firsts = np.array(blocks)
        ends = floats(firsts, evaluator), floats(firsts + BLOCK - 1, evaluator)
        fits = fit_blocks(evaluator.expected, *ends, self.label)
        scorer = Blocks(evaluator.expected, fits)
        labels, histogram = (
            np.full(BLOCK, self.label),
            evaluator.tally.histogram[label_class(self.label)],
        )
        remaining: list[int] = firsts[~fits.usable].tolist()
        for index in np.flatnonzero(fits.usable).tolist():
            x, z = scorer.inputs(blocks[index], self.label)
            evaluator.announce(x, labels)
            try:
                got, _ = evaluator.caller(x, z)
            except Raised:
                remaining.append(blocks[index])
                continue
            if got.dtype != np.float32 or not got.flags.carray:
                got = np.require(
                    got, np.float32 if got.dtype == np.float32 else np.float64, ["C", "W", "A"]
                )
            if not scorer.score(index, got):
                kept, weights = condense(scorer.errors, scorer.kinds, got, histogram)
                points = floats(kept + blocks[index], evaluator), labels[kept], got[kept]
                scores = evaluator.screen.review(*points, scorer.errors[kept], scorer.kinds[kept])
                evaluator.recorder.add((*points, *scores), (BLOCK, kept, 1), weights, fair=False)

        digested, places, got, weights = scorer.digests()
        points = floats(firsts[digested] + places, evaluator), np.full(len(got), self.label), got
        # A screen of its own, so that mixed blocks cannot have used up the self-checks.
        scores = Screen(evaluator.expected, appeals=0).score(*points)
        scorer.verify(*scores)
        evaluator.recorder.add((*points, *scores), (BLOCK, places, 1), weights)
        return remaining


def floats(patterns: Array, evaluator: Evaluator) -> Floats:
    return (
        patterns.astype(f"u{evaluator.dtype.itemsize}", copy=False)
        .view(evaluator.dtype)
        .astype(np.float64)
    )
