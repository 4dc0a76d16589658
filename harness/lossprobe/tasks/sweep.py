"""Every float in a range of bit patterns, at one label."""

from dataclasses import dataclass

import numpy as np

from lossprobe.candidates.calling import Raised
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.tally import Tally
from lossprobe.tasks.bench import BLOCK, Bench
from lossprobe.tasks.subject import Subject

SPAN = 1 << 25
"""Bit patterns a task: long enough to bury its fixed costs, short enough for a progress bar."""
_POINTS_AN_APPEAL = 1 << 17  # keeps mpmath under one point in 100,000


@dataclass(frozen=True)
class Sweep:
    subject: Subject
    label: float
    first: int
    points: int

    def run(self) -> Tally:
        subject, end = self.subject, self.first + self.points
        interpolable = subject.target.format.bits == 32 and subject.target.function.compiled
        bench = Bench(subject, max(self.points // _POINTS_AN_APPEAL, 4) if interpolable else 4096)
        # Whole aligned blocks lie within a binade and within a cell of the tally.
        start = min(-(-self.first // BLOCK) * BLOCK, end)
        whole = range(start, end - BLOCK + 1, BLOCK)
        remaining = list(whole)
        if whole and interpolable and not subject.quarantine and not subject.convention.looped:
            remaining = self._interpolate(bench, whole)
        tail = whole[-1] + BLOCK if whole else start
        for first, stop in [
            (self.first, start),
            *((at, at + BLOCK) for at in remaining),
            (tail, end),
        ]:
            if stop > first:
                x = _floats(np.arange(first, stop, dtype=np.uint64), bench)
                bench.measure(x, np.full(len(x), self.label))
        return bench.finish()

    def _interpolate(self, bench: Bench, blocks: range) -> list[int]:
        """Measures the blocks that the fast path can, and returns the others."""
        from lossprobe.oracle.blocks import Blocks
        from lossprobe.oracle.interpolation import fit_blocks
        from lossprobe.oracle.screen import Screen

        firsts = np.array(blocks)
        ends = _floats(firsts, bench), _floats(firsts + BLOCK - 1, bench)
        fits = fit_blocks(bench.target, *ends, self.label)
        scorer = Blocks(bench.target, fits)
        positions, labels = np.arange(BLOCK), np.full(BLOCK, self.label)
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
                points = _floats(positions + blocks[index], bench), labels, got
                scores = bench.screen.review(*points, scorer.errors, scorer.kinds)
                bench.recorder.add((*points, *scores), (BLOCK, positions, 1))

        digested, places, got, weights = scorer.digests()
        points = _floats(firsts[digested] + places, bench), np.full(len(got), self.label), got
        # A screen of its own, so that mixed blocks cannot have used up the self-checks.
        scores = Screen(bench.target, appeals=0).score(*points)
        scorer.verify(*scores)
        bench.recorder.add((*points, *scores), (BLOCK, places, 1), weights)
        return remaining


def _floats(patterns: Array, bench: Bench) -> Floats:
    return (
        patterns.astype(f"u{bench.dtype.itemsize}", copy=False).view(bench.dtype).astype(np.float64)
    )
