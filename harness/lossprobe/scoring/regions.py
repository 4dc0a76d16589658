"""Reads a tally as regions: where each kind of failure lies, and where none does."""

import functools
import itertools
import math
from typing import NamedTuple

from lossprobe.catalog.functions import Interval
from lossprobe.scoring.floats import step, to_ordinals
from lossprobe.scoring.grid import NAN_CELL
from lossprobe.scoring.kinds import NO_LIMIT, UNMEASURED, Kind
from lossprobe.scoring.tally import Cell, CellKey, Point, Tally
from lossprobe_references.formats import Format

# Two clean binades end a region. A shorter gap is as likely a lull in scattered failures.
_GAP_CELLS = 8
_ORDINARY = 1024  # a region further out stands for none that is nearer


class Region(NamedTuple):
    place: CellKey
    """Its first."""
    entry: Cell
    scattered: bool
    """Whether points that pass lie inside it."""
    points: tuple[Point, ...]
    """Each cell's ends and worst point."""

    @property
    def kind(self) -> Kind:
        return self.place.kind

    def is_working(self, point: Point, working: float) -> bool:
        """Whether a point of it lies in the working range, which reaches to `working`."""
        asked = working == math.inf
        ordinary = abs(point.x) <= working and self.kind not in NO_LIMIT
        return (asked or ordinary) and not self.place.beyond_format


def regions_of(tally: Tally) -> list[Region]:
    """Without those that an earlier path has shown already."""
    places = sorted(
        (place for place in tally.entries if place.kind not in (Kind.OK, *UNMEASURED)),
        key=lambda place: (place.path, place._replace(cell=0), place.cell),
    )
    runs: list[list[CellKey]] = []
    for place in places:
        if runs and _continues(tally, runs[-1][-1], place):
            runs[-1].append(place)
        else:
            runs.append([place])
    regions: list[Region] = []
    for region in (_region(tally, run) for run in runs):
        regions += [region] * (not any(_shows(each, region) for each in regions))
    return regions


def _shows(earlier: Region, later: Region) -> bool:
    first, second = earlier.place, later.place
    if first.path == second.path or first._replace(cell=second.cell, path=second.path) != second:
        return False
    ends = [(each.entry.lowest.x, each.entry.highest.x) for each in (earlier, later)]
    (low, high), (start, end) = ends
    if math.isnan(low) or math.isnan(start):
        return math.isnan(low) and math.isnan(start)
    if later.entry.worst.group is not None:  # two searches of rows never end at the same point
        return low <= start or (low <= min(2 * start, _ORDINARY) and not second.batched)
    return low <= start and end <= high


def _continues(tally: Tally, last: CellKey, place: CellKey) -> bool:
    if last._replace(cell=place.cell) != place or (place.cell == NAN_CELL and not place.batched):
        return False
    # Rows, batches and these two notes are not sampled densely enough for a gap to mean anything.
    sparse = place.kind in (Kind.LAYOUT_DEPENDENT, Kind.NON_MONOTONIC)
    if sparse or tally.entries[place].worst.group is not None:
        return True
    between = (place._replace(cell=cell) for cell in range(last.cell + 1, place.cell))
    tested = (
        any(each._replace(kind=kind) in tally.entries for kind in Kind if kind not in UNMEASURED)
        for each in between
    )
    return sum(tested) <= _GAP_CELLS


def _region(tally: Tally, run: list[CellKey]) -> Region:
    entry = functools.reduce(Cell.merged, (tally.entries[place] for place in run))
    cells = range(run[0].cell, run[-1].cell + 1)
    passing = (tally.entries.get(run[0]._replace(kind=Kind.OK, cell=cell)) for cell in cells)
    scattered = any(
        entry.lowest.x < point.x < entry.highest.x for each in passing if each for point in each[1:]
    )
    kept = tuple(point for place in run for point in tally.entries[place][1:])
    return Region(run[0], entry, scattered, kept)


def clear_range(
    tally: Tally, label_class: int, kinds: tuple[Kind, ...], format: Format
) -> Interval | None:
    """The tested finite range that is free of `kinds` and of unmeasured points.

    Of several, the one that holds most binades of ordinary size.
    """
    entries = [
        (place.kind, entry)
        for place, entry in tally.entries.items()
        if place.label_class == label_class and not place.batched and math.isfinite(entry.lowest.x)
    ]
    if not entries:
        return None
    start = min(entry.lowest.x for _, entry in entries)
    end = max(entry.highest.x for _, entry in entries)
    spans = sorted(
        (entry.lowest.x, entry.highest.x)
        for kind, entry in entries
        if kind in (*kinds, *UNMEASURED)
    )
    lows = [
        start,
        *step(list(itertools.accumulate((high for _, high in spans), max)), 1, format).tolist(),
    ]
    highs = [*step([low for low, _ in spans], -1, format).tolist(), end]
    passing = [entry for kind, entry in entries if kind not in (*kinds, *UNMEASURED)]
    gaps = []
    for low, high in zip(lows, highs, strict=True):
        inside = [each for each in passing if each.lowest.x <= high and each.highest.x >= low]
        if inside and low <= high:  # it ends at a point that passed, not beside one that did not
            first, last = (
                min(each.lowest.x for each in inside),
                max(each.highest.x for each in inside),
            )
            gaps.append((max(low, first), min(high, last)))

    def extent(gap: Interval) -> tuple[float, int]:
        low, high = (math.asinh(min(max(each, -64), 64)) for each in gap)
        first, last = to_ordinals(gap, format).tolist()
        return high - low, last - first

    return max(gaps, key=extent, default=None)
