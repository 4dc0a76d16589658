"""Closes in on an edge: two neighbouring floats, one on each side of some change."""

from collections.abc import Callable
from typing import NamedTuple

from lossprobe.scoring.floats import from_ordinals, to_ordinals
from lossprobe_references.formats import Format


class Bracket(NamedTuple):
    """The ordinals of two floats between which the edge lies. Either may be the larger."""

    near: int
    far: int

    def cuts(self, ways: int) -> list[int]:
        """Evenly spaced ordinals between the two, from near to far; none once they touch."""
        gap, count = self.far - self.near, min(abs(self.far - self.near), ways + 1)
        return [self.near + gap * index // count for index in range(1, count)]

    def narrowed(self, cuts: list[int], on_near_side: int) -> Bracket:
        """Given how many of the cuts come before the edge."""
        return Bracket(*[self.near, *cuts, self.far][on_near_side : on_near_side + 2])


def find_edge(
    near: float, far: float, format: Format, ways: int, on_near_side: Callable[[list[float]], int]
) -> float:
    """The first float on the far side. `on_near_side` counts the leading floats that are not."""
    bracket = Bracket(*to_ordinals([near, far], format).tolist())
    while cuts := bracket.cuts(ways):
        bracket = bracket.narrowed(cuts, on_near_side(from_ordinals(cuts, format).tolist()))
    return float(from_ordinals(bracket.far, format))
