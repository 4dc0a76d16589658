"""Pushes the ends of each failing region outwards, until each is next to a float that passes."""

from dataclasses import dataclass

import numpy as np

from lossprobe.measure.bracket import Bracket
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import evaluator_for
from lossprobe.scoring.floats import finite_ordinals, from_ordinals, to_ordinals
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Point, Tally

_WAYS = 32  # 11 calls cross a binade of float64
_MOST_EDGES = 128  # so that a round fits one call


@dataclass(frozen=True)
class Edges:
    case: Case
    ends: tuple[tuple[Kind, Point, int], ...]
    """Each region's kind, its outermost point so far, and the way out: 1 or -1."""
    points: int

    def run(self) -> Tally:
        evaluator, format, left = evaluator_for(self.case), self.case.expected.format, self.points
        ways = _WAYS if left >= 12 * _WAYS * len(self.ends) else 3  # fewer points, in more calls
        (low, high), binade = finite_ordinals(self.case.domain, format), 1 << (format.precision - 1)

        def onwards(failing: int, way: int) -> Bracket:
            """To a binade further out, which has not been tried, or just past the domain."""
            return Bracket(failing, min(max(failing + way * binade, low - 1), high + 1))

        starts = to_ordinals([point.position for _, point, _ in self.ends], format).tolist()
        brackets = [onwards(start, end[2]) for start, end in zip(starts, self.ends, strict=True)]
        while True:
            cuts = {edge: bracket.cuts(ways) for edge, bracket in enumerate(brackets)}
            active = [edge for edge in cuts if cuts[edge]][: min(left // ways, _MOST_EDGES)]
            if not active:
                return evaluator.finish()
            x = from_ordinals([cut for edge in active for cut in cuts[edge]], format)
            labels = np.array([self.ends[edge][1].label for edge in active for _ in cuts[edge]])
            kinds = iter(evaluator.measure(self.case.block(x, labels), fair=False).kinds)
            left -= len(x)
            for edge in active:
                kind, _, way = self.ends[edge]
                fails = [next(kinds) == kind for _ in cuts[edge]]
                inside = max((at + 1 for at, failed in enumerate(fails) if failed), default=0)
                unbounded = abs(brackets[edge].far - brackets[edge].near) == binade and fails[-1]
                brackets[edge] = brackets[edge].narrowed(cuts[edge], inside)
                if unbounded:  # no float that passes is known yet
                    brackets[edge] = onwards(brackets[edge].near, way)
