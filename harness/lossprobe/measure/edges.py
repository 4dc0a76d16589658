"""Pushes the ends of each failing region outwards, until each is next to a float that passes."""

from dataclasses import dataclass

import numpy as np

from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator
from lossprobe.scoring.floats import from_ordinals, to_ordinals
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Tally

_WAYS = 32  # 11 calls cross a binade of float64
_MOST_EDGES = 128  # so that a round fits one call


@dataclass(frozen=True)
class Edges:
    case: Case
    ends: tuple[tuple[Kind, float, float, int], ...]
    """Each region's kind, its outermost x so far with that x's label, and the way out: 1 or -1."""
    points: int

    def run(self) -> Tally:
        evaluator, format = Evaluator(self.case), self.case.expected.format
        kinds, xs, labels, signs = map(np.array, zip(*self.ends, strict=True))
        # Ordinals are mirrored, so that outwards is always upwards. An edge lies in
        # [failing, failing + room]; the float after that is known to pass, if `bounded`.
        failing = signs * to_ordinals(xs, format)
        low, high = to_ordinals(np.clip(self.case.domain, -format.largest, format.largest), format)
        last, binade = np.where(signs > 0, high, -low), 1 << (format.precision - 1)
        room = np.minimum(failing, last - binade) + binade - failing
        bounded, left = np.zeros(len(xs), bool), self.points
        ways = _WAYS if left >= 12 * _WAYS * len(xs) else 3  # fewer points, in more calls
        while len(active := np.flatnonzero(room > 0)[: min(left // ways, _MOST_EDGES)]):
            samples = failing[active, None] - (-room[active, None] * np.arange(1, ways + 1) // ways)
            x = from_ordinals(signs[active, None] * samples, format).ravel()
            found = evaluator.measure(x, np.repeat(labels[active], ways), fair=False).kinds.reshape(
                -1, ways
            )
            left -= len(x)
            for edge, row, row_kinds in zip(active, samples, found, strict=True):
                failing[edge] = max(row[row_kinds == kinds[edge]], default=failing[edge])
                passing = row[row > failing[edge]]
                if len(passing):
                    room[edge], bounded[edge] = passing[0] - 1 - failing[edge], True
                else:
                    onward = min(failing[edge], last[edge] - binade) + binade - failing[edge]
                    room[edge] = 0 if bounded[edge] else onward
        return evaluator.finish()
