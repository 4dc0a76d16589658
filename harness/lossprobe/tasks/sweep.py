"""Every float in a range of bit patterns, at one label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.candidates.calling import Raised
from lossprobe.scoring.cells import label_class
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.tally import Tally
from lossprobe.tasks.bench import BLOCK, Bench
from lossprobe.tasks.subject import Subject

SPAN = 1 << 25
"""Bit patterns a task: long enough to bury its fixed costs, short enough for a progress bar."""
_POINTS_AN_APPEAL = 1 << 17  # keeps mpmath under one point in 100,000


def pieces(first: int, end: int, span: int) -> Iterator[tuple[int, int]]:
    """The start and length of each part of a range, cut at the multiples of `span`."""
    for start in range(first // span * span, end, span):
        yield max(start, first), min(start + span, end) - max(start, first)


def is_interpolable(subject: Subject) -> bool:
    target = subject.target
    return target.format.bits == 32 and target.function.compiled and not subject.convention.looped


@dataclass(frozen=True)
class Sweep:
    subject: Subject
    label: float
    first: int
    points: int

    @property
    def appeals(self) -> int:
        plentiful = self.subject.target.format.bits == 32
        return max(self.points // _POINTS_AN_APPEAL, 4) if plentiful else 4096

    def run(self) -> Tally:
        subject, end = self.subject, self.first + self.points
        bench = Bench(subject, self.appeals)
        # Whole aligned blocks lie within a binade and within a cell of the tally.
        start = min(-(-self.first // BLOCK) * BLOCK, end)
        whole = range(start, end - BLOCK + 1, BLOCK)
        remaining = list(whole)
        if whole and is_interpolable(subject) and not subject.quarantine:
            remaining = self._interpolate(bench, whole)
        tail = whole[-1] + BLOCK if whole else start
        for first, stop in [
            (self.first, start),
            *((at, at + BLOCK) for at in remaining),
            (tail, end),
        ]:
            if stop > first:
                x = floats(np.arange(first, stop, dtype=np.uint64), bench)
                bench.measure(x, np.full(len(x), self.label))
        return bench.finish()

    def _interpolate(self, bench: Bench, blocks: range) -> list[int]:
        """Measures the blocks that the fast path can, and returns the others."""
        from lossprobe.oracle.blocks import Blocks
        from lossprobe.oracle.condensing import condense
        from lossprobe.oracle.interpolation import fit_blocks
        from lossprobe.oracle.screen import Screen

        firsts = np.array(blocks)
        ends = floats(firsts, bench), floats(firsts + BLOCK - 1, bench)
        fits = fit_blocks(bench.target, *ends, self.label)
        scorer = Blocks(bench.target, fits)
        labels, histogram = (
            np.full(BLOCK, self.label),
            bench.tally.histogram[label_class(self.label)],
        )
        remaining: list[int] = firsts[~fits.usable].tolist()
        for index in np.flatnonzero(fits.usable).tolist():
            x, z = scorer.inputs(blocks[index], self.label)
            bench.announce(x, labels)
            try:
                got, _ = bench.caller(x, z)
            except Raised:
                remaining.append(blocks[index])
                continue
            if got.dtype != np.float32 or not got.flags.carray:
                got = np.require(
                    got, np.float32 if got.dtype == np.float32 else np.float64, ["C", "W", "A"]
                )
            if not scorer.score(index, got):
                kept, weights = condense(scorer.errors, scorer.kinds, got, histogram)
                points = floats(kept + blocks[index], bench), labels[kept], got[kept]
                scores = bench.screen.review(*points, scorer.errors[kept], scorer.kinds[kept])
                bench.recorder.add((*points, *scores), (BLOCK, kept, 1), weights, fair=False)

        digested, places, got, weights = scorer.digests()
        points = floats(firsts[digested] + places, bench), np.full(len(got), self.label), got
        # A screen of its own, so that mixed blocks cannot have used up the self-checks.
        scores = Screen(bench.target, appeals=0).score(*points)
        scorer.verify(*scores)
        bench.recorder.add((*points, *scores), (BLOCK, places, 1), weights)
        return remaining


def floats(patterns: Array, bench: Bench) -> Floats:
    return (
        patterns.astype(f"u{bench.dtype.itemsize}", copy=False).view(bench.dtype).astype(np.float64)
    )
