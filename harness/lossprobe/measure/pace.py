"""How many points a slow candidate has time for, when the user has not said how many to try."""

import contextlib
import math
import time
from dataclasses import dataclass

from lossprobe.calling.caller import BadOutput, Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import LENGTHS, evaluator_for
from lossprobe.measure.speed import timing_inputs

# Of calls, for one result: ten times the usual, so that a busy machine changes no ordinary run.
MOST_SECONDS = 20.0
_GROWTH = 8  # from one block to the next: by then a call's fixed cost no longer counts
_FEWEST_CALLS, _FEWEST_POINTS = 1 << 8, 1 << 10  # a pass on fewer would say little


@dataclass(frozen=True)
class Pace:
    """A task. Gives a power of two, or infinity if there is time for all that is `wanted`."""

    case: Case
    wanted: int

    def run(self) -> float:
        whole, affordable = self.case.expected.function.whole, math.inf
        singly = not self.case.convention.vmap if whole else self.case.convention.looped
        before = math.inf
        # A block shares the fixed cost of a call, so a small one can only overstate the time.
        with contextlib.suppress(Raised, BadOutput):
            for size in (1,) if singly else (1, 256) if whole else LENGTHS:
                points, seconds = self._timed(size)
                affordable = points * MOST_SECONDS / seconds
                if affordable >= self.wanted or seconds > _GROWTH * before:
                    break
                before = seconds
        if affordable >= self.wanted:
            return math.inf
        return max(
            1 << int(affordable).bit_length() >> 1, _FEWEST_CALLS if whole else _FEWEST_POINTS
        )

    def _timed(self, size: int) -> tuple[int, float]:
        """The best of up to three calls, of which the first may compile."""
        evaluator, best = evaluator_for(self.case), math.inf
        block = timing_inputs(self.case, size, False, 1.0)
        points = len(block[0]) if self.case.expected.function.whole else block[0].size
        for _ in range(3):
            start = time.perf_counter()
            evaluator.call(block, len(block[0]))
            best = min(best, time.perf_counter() - start)
            if best * self.wanted <= points * MOST_SECONDS:
                break
        return points, best
