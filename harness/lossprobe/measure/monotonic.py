"""Looks for adjacent inputs at which an increasing function's output goes down."""

from dataclasses import dataclass

import numpy as np

from lossprobe.inputs import scalars
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, evaluator_for
from lossprobe.scoring.floats import finite_ordinals, from_ordinals
from lossprobe.scoring.kinds import SCORED, Kind
from lossprobe.scoring.tally import Tally

_RUN = 32  # adjacent floats at each place


@dataclass(frozen=True)
class Monotonic:
    case: Case
    points: int
    seed: tuple[int, ...]

    def run(self) -> Tally:
        evaluator, format = evaluator_for(self.case), self.case.expected.format
        low, high = finite_ordinals(self.case.domain, format)
        if high - low < self.points:
            ordinals = np.arange(low, high + 1)
        else:
            rng = np.random.default_rng(self.seed)
            starts = scalars.stratified(rng, self.points // _RUN, format, self.case.domain)
            ordinals = np.unique(np.minimum(starts[:, None] + np.arange(_RUN), high))
        for first in range(0, len(ordinals), BLOCK - 1):  # overlapping, so that no pair is split
            block = ordinals[first : first + BLOCK]
            scored = evaluator.scored([from_ordinals(block, format)])
            usable = scored.kinds <= max(SCORED)
            drops = (np.diff(block) == 1) & (np.diff(scored.got) < 0) & usable[1:] & usable[:-1]
            after = np.flatnonzero(drops) + 1
            scored.kinds[:] = Kind.NON_MONOTONIC
            layout = evaluator.padded(len(block)), after, 1
            evaluator.recorder.add(scored.at(after), layout)
        return evaluator.finish()
