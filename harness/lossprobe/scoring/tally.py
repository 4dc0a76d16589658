"""A tally: everything that is kept of any number of measured points.

Merging is associative and its ties are broken by the inputs, so the split into tasks never shows.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lossprobe.catalog.functions import Function
from lossprobe.scoring.example import Example, coordinates_of
from lossprobe.scoring.floats import Integers
from lossprobe.scoring.grid import BINS, LABEL_CLASSES, cell_of, label_class
from lossprobe.scoring.kinds import Kind


class Layout(NamedTuple):
    """Where a point sat in the array that the candidate was given."""

    length: int = 1
    position: int = 0
    stride: int = 1


class Point(NamedTuple):
    """One output of a candidate: its example, where that lies on the grid, and how it came out."""

    position: float
    label: float
    example: Example
    got: float = math.nan
    error: float = 0.0
    layout: Layout = Layout()
    element: int | None = None
    """For the gradient of a row or a batch, the entry of the prediction that is meant."""
    detail: str = ""
    alone: bool = True
    """False if it failed only among other inputs."""

    @classmethod
    def of(cls, function: Function, example: Example, element: int | None = None) -> Point:
        return cls(*coordinates_of(function, example), example, element=element)

    def moved(self, x: float) -> Point:
        """A scalar example with another prediction, and the rest held."""
        return self._replace(position=x, example=self.example.replaced(0, [x]))

    @property
    def batched(self) -> bool:
        return self.example.batch is not None

    @property
    def severity(self) -> tuple[float, ...]:
        return severity(self.position, self.label, self.error)


def severity(position: float, label: float, error: float) -> tuple[float, float, float, float]:
    """Sorts the worst point last. Of equal errors that is the one nearest to zero. Compiled too."""
    return error, -abs(position), -position, -label


class CellKey(NamedTuple):
    """What the points of one cell have in common."""

    label_class: int
    kind: Kind
    cell: int
    """Their stretch of positions; see `grid.cell_of`."""
    batched: bool = False
    extreme: bool = False
    """Whether more than their position puts them out of the working range, as a 16-bit sum."""
    path: int = 0
    """Which of the ways to call the candidate it was; see `Case.path`."""


class Cell(NamedTuple):
    """How many points there were, and the three that are kept of them."""

    points: int
    lowest: Point
    highest: Point
    worst: Point

    def merged(self, other: Cell) -> Cell:
        return Cell(
            self.points + other.points,
            min(self.lowest, other.lowest, key=lambda point: point[:2]),
            max(self.highest, other.highest, key=lambda point: point[:2]),
            max(self.worst, other.worst, key=lambda point: point.severity),
        )


@dataclass
class Tally:
    """Cells of points, and a histogram of their errors for each label class."""

    cells: dict[CellKey, Cell] = field(default_factory=dict)
    histogram: Integers = field(default_factory=lambda: np.zeros((LABEL_CLASSES, BINS), np.int64))
    mpmath_points: int = 0
    """Points that the oracle handed to mpmath."""

    def add(self, key: CellKey, cell: Cell) -> None:
        known = self.cells.get(key)
        self.cells[key] = cell if known is None else known.merged(cell)

    def record(self, kind: Kind, point: Point, extreme: bool = False) -> None:
        place = label_class(point.label), kind, cell_of(point.position)
        self.add(CellKey(*place, point.batched, extreme), Cell(1, point, point, point))

    def absorb(self, other: Tally, path: int = 0) -> None:
        """Only the first path feeds the percentiles: the others try the same inputs again."""
        for key, cell in other.cells.items():
            self.add(key._replace(path=path) if path else key, cell)
        if not path:
            self.histogram += other.histogram
        self.mpmath_points += other.mpmath_points

    def count(self, *kinds: Kind) -> int:
        """The points of the first path."""
        return sum(
            cell.points for key, cell in self.cells.items() if key.kind in kinds and not key.path
        )
