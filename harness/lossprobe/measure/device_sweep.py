"""Every float32 in a range of bit patterns, made and scored on a GPU.

Only a digest comes back. The host's oracle scores its points again, and those are what is tallied.
"""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from lossprobe.backends.adapter import Native
from lossprobe.calling.caller import Raised
from lossprobe.errors import LossprobeError
from lossprobe.measure import sweep
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, LENGTHS, Evaluator, evaluator_for
from lossprobe.scoring.grid import label_class
from lossprobe.scoring.self_check import check_digest
from lossprobe.scoring.tally import Tally

if TYPE_CHECKING:
    from lossprobe.oracle.device import Records

SPAN = 1 << 31
"""Bit patterns a task."""
_RECALLED = LENGTHS[2]  # inputs that stand for a call, should it end the worker


def suits(case: Case) -> bool:
    on_device = case.candidate.hints.device != "cpu"
    return on_device and sweep.is_interpolable(case)


@dataclass(frozen=True)
class DeviceSweep(sweep.Sweep):
    def run(self) -> Tally:
        if find_spec("numba_cuda") is None:
            raise LossprobeError(
                "a sweep on a GPU needs numba-cuda: install lossprobe's cuda extra"
            )
        from lossprobe.oracle.device import Digest, call_length

        evaluator = evaluator_for(self.case, self.appeals)
        digest, lengths = Digest(evaluator.expected, self.label, self.points), set[int]()
        for first, points in sweep.pieces(self.first, self.first + self.points, call_length()):
            seconds = self.case.timeout if points in lengths else evaluator.caller.patience
            got = None if self.case.quarantine else self._call(evaluator, first, points, seconds)
            if got is None:  # the host's sweep can go round the inputs that raise or crash
                evaluator.tally.absorb(sweep.Sweep(self.case, self.held, first, points).run())
            else:
                lengths.add(points)
                digest.add(first, got)
        evaluator.tally.histogram[label_class(self.label)] += digest.histogram()
        self._tally(evaluator, digest.records())
        return evaluator.finish()

    def _call(self, evaluator: Evaluator, first: int, points: int, seconds: float) -> Native | None:
        sample = np.arange(first, first + points, -(-points // _RECALLED))
        evaluator.announce(self.block(sample))
        try:
            return evaluator.caller.on_device(first, points, self.held, seconds)
        except Raised:
            return None

    def _tally(self, evaluator: Evaluator, records: Records) -> None:
        patterns, got = records.patterns.ravel(), records.got.ravel()
        weights = (records.counts[:, None] * [0, 0, 1]).ravel()
        # A record of one point names it three times.
        kept = np.flatnonzero((weights > 0) | np.repeat(records.counts > 1, 3))
        block, got = self.block(patterns[kept]), got[kept]
        errors, kinds = evaluator.screen.unreviewed(block, got)
        claims = records.codes[kept // 3], records.peaks[kept // 3], kept % 3 == 2
        check_digest("its twin on the GPU", *claims, errors, kinds)
        scored = self.scored(block, got, evaluator.screen.review(block, got, errors, kinds))
        # No replay could afford the true length, so a point gets its place in a host's sweep.
        layout = BLOCK, patterns[kept] % BLOCK, 1
        evaluator.recorder.add(scored, layout, weights[kept], fair=False)
