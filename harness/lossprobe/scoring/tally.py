"""A tally: everything that is kept of any number of measured points.

Merging is associative and its ties are broken by the inputs, so the split into tasks never shows.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.cells import BINS, LABEL_CLASSES, cell_of, label_class
from lossprobe.scoring.floats import Integers
from lossprobe.scoring.kinds import Kind


class Layout(NamedTuple):
    """Where a point sat in the array that the candidate was given."""

    length: int = 1
    position: int = 0
    stride: int = 1


class Group(NamedTuple):
    """The inputs of a point that has many: a row of classes, or a batch that was reduced."""

    xs: tuple[float, ...]
    zs: tuple[float, ...]
    element: int | None = None
    """The class whose gradient is meant."""
    batch: int | None = None
    """The number of items up to which `xs` and `zs` were repeated."""

    def items(self, width: int) -> list["Group"]:
        """The elements or rows of a batch's pattern."""
        starts = range(0, len(self.xs), width)
        return [Group(self.xs[at : at + width], self.zs[at : at + width]) for at in starts]


class Point(NamedTuple):
    """With a `group`, x and z only place the point on the grid."""

    x: float
    z: float
    got: float
    error: float
    layout: Layout = Layout()
    group: Group | None = None
    detail: str = ""

    @property
    def severity(self) -> tuple[float, ...]:
        return self.error, -abs(self.x), -self.x, -self.z


class Place(NamedTuple):
    label_class: int
    kind: Kind
    cell: int
    batched: bool = False


class Entry(NamedTuple):
    points: int
    lowest: Point
    highest: Point
    worst: Point

    def merged(self, other: "Entry") -> "Entry":
        return Entry(
            self.points + other.points,
            min(self.lowest, other.lowest, key=lambda point: (point.x, point.z)),
            max(self.highest, other.highest, key=lambda point: (point.x, point.z)),
            max(self.worst, other.worst, key=lambda point: point.severity),
        )


@dataclass
class Tally:
    entries: dict[Place, Entry] = field(default_factory=dict)
    histogram: Integers = field(default_factory=lambda: np.zeros((LABEL_CLASSES, BINS), np.int64))
    mpmath_points: int = 0
    """Points that the oracle handed to mpmath."""

    def add(self, place: Place, entry: Entry) -> None:
        known = self.entries.get(place)
        self.entries[place] = entry if known is None else known.merged(entry)

    def record(self, kind: Kind, point: Point) -> None:
        batched = point.group is not None and point.group.batch is not None
        place = Place(label_class(point.z), kind, cell_of(point.x), batched)
        self.add(place, Entry(1, point, point, point))

    def absorb(self, other: "Tally") -> None:
        for place, entry in other.entries.items():
            self.add(place, entry)
        self.histogram += other.histogram
        self.mpmath_points += other.mpmath_points

    def count(self, *kinds: Kind) -> int:
        return sum(entry.points for place, entry in self.entries.items() if place.kind in kinds)
