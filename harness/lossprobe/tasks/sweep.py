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
        bench = Bench(subject, -(-self.points // _POINTS_AN_APPEAL) if interpolable else 4096)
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
        from lossprobe.oracle.interpolation import DIGEST_WEIGHTS, Interpolation
        from lossprobe.oracle.screen import Screen

        firsts = np.array(blocks)
        ends = _floats(firsts, bench), _floats(firsts + BLOCK - 1, bench)
        oracle = Interpolation(bench.target, *ends, self.label)
        positions, labels = np.arange(BLOCK), np.full(BLOCK, self.label)
        offsets, typed_labels = positions.astype(np.uint32), labels.astype(np.float32)
        digested, remaining = [], firsts[~oracle.usable].tolist()
        for index in np.flatnonzero(oracle.usable).tolist():
            x = (offsets + blocks[index]).view(np.float32)
            bench.announce(x, labels)
            try:
                got, _ = bench.caller(x, typed_labels.copy())
            except Raised:
                remaining.append(blocks[index])
                continue
            got = np.require(got, got.dtype if got.dtype == np.float32 else np.float64, "CW")
            if oracle.score(index, got):
                digested.append(index)
            else:
                points = _floats(offsets + blocks[index], bench), labels, got
                scores = bench.screen.review(*points, oracle.errors, oracle.kinds)
                bench.recorder.add((*points, *scores), (BLOCK, positions, 1))

        places, got, errors, kinds = oracle.digests[digested].transpose(1, 0, 2)
        x = _floats((firsts[digested, None] + places).ravel(), bench)
        points = x, np.full(len(x), self.label), got.ravel()
        # A screen of its own, so that mixed blocks cannot have used up the self-checks.
        scores = Screen(bench.target, 0).review(
            *points, errors.ravel(), kinds.ravel().astype(np.uint8)
        )
        weights = np.tile(DIGEST_WEIGHTS, len(digested))
        bench.recorder.add((*points, *scores), (BLOCK, places.ravel(), 1), weights)
        return remaining


def _floats(patterns: Array, bench: Bench) -> Floats:
    return (
        patterns.astype(f"u{bench.dtype.itemsize}", copy=False).view(bench.dtype).astype(np.float64)
    )
