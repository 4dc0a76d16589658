"""A tally: everything that is kept of any number of measured points.

Merging is associative and its ties are broken by the inputs, so the split into tasks never shows.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.floats import Integers
from lossprobe.scoring.grid import BINS, LABEL_CLASSES, cell_of, label_class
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
    """The entry of `xs` whose gradient is meant."""
    batch: int | None = None
    """The number of items up to which `xs` and `zs` were repeated."""

    def items(self, width: int) -> list["Group"]:
        """The elements or rows of a batch's pattern."""
        starts = range(0, len(self.xs), width)
        return [Group(self.xs[at : at + width], self.zs[at : at + width]) for at in starts]

    def counts(self, width: int) -> Counter["Group"]:
        """How often each element or row stands in the batch."""
        items, counts = self.items(width), Counter[Group]()
        repeats, extra = divmod(self.batch or len(items), len(items))
        for at, item in enumerate(items):
            counts[item] += repeats + (at < extra)
        return +counts

    def item_of_element(self, width: int) -> "Group":
        """The element or row of a batch that `element` lies in."""
        at, within = divmod(self.element or 0, width)
        return self.items(width)[at]._replace(element=within)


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


class CellKey(NamedTuple):
    label_class: int
    kind: Kind
    cell: int
    batched: bool = False
    beyond_format: bool = False
    """For a batch that only a wider format could add up."""
    path: int = 0
    """Which of the ways to call the candidate it was; see `Case.path`."""


class Cell(NamedTuple):
    points: int
    lowest: Point
    highest: Point
    worst: Point

    def merged(self, other: "Cell") -> "Cell":
        return Cell(
            self.points + other.points,
            min(self.lowest, other.lowest, key=lambda point: (point.x, point.z)),
            max(self.highest, other.highest, key=lambda point: (point.x, point.z)),
            max(self.worst, other.worst, key=lambda point: point.severity),
        )


@dataclass
class Tally:
    entries: dict[CellKey, Cell] = field(default_factory=dict)
    histogram: Integers = field(default_factory=lambda: np.zeros((LABEL_CLASSES, BINS), np.int64))
    mpmath_points: int = 0
    """Points that the oracle handed to mpmath."""

    def add(self, place: CellKey, entry: Cell) -> None:
        known = self.entries.get(place)
        self.entries[place] = entry if known is None else known.merged(entry)

    def record(self, kind: Kind, point: Point, beyond_format: bool = False) -> None:
        batched = point.group is not None and point.group.batch is not None
        place = CellKey(label_class(point.z), kind, cell_of(point.x), batched, beyond_format)
        self.add(place, Cell(1, point, point, point))

    def absorb(self, other: "Tally", path: int = 0) -> None:
        """Only the first path feeds the percentiles: the others try the same inputs again."""
        for place, entry in other.entries.items():
            self.add(place._replace(path=path) if path else place, entry)
        if not path:
            self.histogram += other.histogram
        self.mpmath_points += other.mpmath_points

    def count(self, *kinds: Kind) -> int:
        """The points of the first path."""
        return sum(
            entry.points
            for place, entry in self.entries.items()
            if place.kind in kinds and not place.path
        )
