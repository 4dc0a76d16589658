"""Reads a tally as regions: where each kind of failure lies, and where none does."""

import functools
import itertools
import math
from typing import NamedTuple

from lossprobe.catalog.signature import Interval
from lossprobe.scoring.floats import step, to_ordinals
from lossprobe.scoring.grid import NAN_CELL
from lossprobe.scoring.kinds import NO_LIMIT, UNMEASURED, Kind
from lossprobe.scoring.tally import Cell, CellKey, Point, Tally
from lossprobe_references.formats import Format

# Two clean binades end a region. A shorter gap is as likely a lull in scattered failures.
_GAP_CELLS = 8
_ORDINARY = 1024  # a region further out stands for none that is nearer


class Region(NamedTuple):
    """Neighbouring cells of one kind, which become one finding."""

    key: CellKey
    """That of its first cell."""
    merged: Cell
    scattered: bool
    """Whether points that pass lie inside it."""
    points: tuple[Point, ...]
    """Each cell's ends and worst point."""

    @property
    def kind(self) -> Kind:
        return self.key.kind

    def is_working(self, point: Point, working: float) -> bool:
        """Whether a point of it lies in the working range, which reaches to `working`."""
        asked = working == math.inf
        ordinary = abs(point.position) <= working and self.kind not in NO_LIMIT
        return (asked or ordinary) and not self.key.extreme


def regions_of(tally: Tally) -> list[Region]:
    """Without those that an earlier path has shown already."""
    keys = sorted(
        (key for key in tally.cells if key.kind not in (Kind.OK, *UNMEASURED)),
        key=lambda key: (key.path, key._replace(cell=0), key.cell),
    )
    runs: list[list[CellKey]] = []
    for key in keys:
        if runs and _continues(tally, runs[-1][-1], key):
            runs[-1].append(key)
        else:
            runs.append([key])
    regions: list[Region] = []
    for region in (_region(tally, run) for run in runs):
        regions += [region] * (not any(_shows(earlier, region) for earlier in regions))
    return regions


def _shows(earlier: Region, later: Region) -> bool:
    first, second = earlier.key, later.key
    if first.path == second.path or first._replace(cell=second.cell, path=second.path) != second:
        return False
    ends = [
        (region.merged.lowest.position, region.merged.highest.position)
        for region in (earlier, later)
    ]
    (low, high), (start, end) = ends
    if math.isnan(low) or math.isnan(start):
        return math.isnan(low) and math.isnan(start)
    if not later.merged.worst.example.is_scalar:  # two searches of rows never end at the same point
        return low <= start or (low <= min(2 * start, _ORDINARY) and not second.batched)
    return low <= start and end <= high


def _continues(tally: Tally, last: CellKey, key: CellKey) -> bool:
    if last._replace(cell=key.cell) != key or (key.cell == NAN_CELL and not key.batched):
        return False
    # Rows, batches and these two notes are not sampled densely enough for a gap to mean anything.
    sparse = key.kind in (Kind.LAYOUT_DEPENDENT, Kind.NON_MONOTONIC)
    if sparse or not tally.cells[key].worst.example.is_scalar:
        return True
    between = (key._replace(cell=cell) for cell in range(last.cell + 1, key.cell))
    tested = (
        any(inner._replace(kind=kind) in tally.cells for kind in Kind if kind not in UNMEASURED)
        for inner in between
    )
    return sum(tested) <= _GAP_CELLS


def _region(tally: Tally, run: list[CellKey]) -> Region:
    merged = functools.reduce(Cell.merged, (tally.cells[key] for key in run))
    stretch = range(run[0].cell, run[-1].cell + 1)
    passing = (tally.cells.get(run[0]._replace(kind=Kind.OK, cell=index)) for index in stretch)
    low, high = merged.lowest.position, merged.highest.position
    scattered = any(low < point.position < high for cell in passing if cell for point in cell[1:])
    kept = tuple(point for key in run for point in tally.cells[key][1:])
    return Region(run[0], merged, scattered, kept)


def clear_range(
    tally: Tally, label_class: int, kinds: tuple[Kind, ...], format: Format
) -> Interval | None:
    """The tested finite range that is free of `kinds`, and of unmeasured or unanswered points.

    Of several, the one that holds most binades of ordinary size.
    """
    cells = [
        (key.kind, cell)
        for key, cell in tally.cells.items()
        if key.label_class == label_class
        and not key.batched
        and math.isfinite(cell.lowest.position)
    ]
    if not cells:
        return None
    start = min(cell.lowest.position for _, cell in cells)
    end = max(cell.highest.position for _, cell in cells)
    # A row may have no answer at any position, for what the rest of it holds.
    cells = [pair for pair in cells if pair[0] not in NO_LIMIT or pair[1].worst.example.is_scalar]
    barred = (*kinds, *UNMEASURED, *NO_LIMIT)
    spans = sorted(
        (cell.lowest.position, cell.highest.position) for kind, cell in cells if kind in barred
    )
    lows = [
        start,
        *step(list(itertools.accumulate((high for _, high in spans), max)), 1, format).tolist(),
    ]
    highs = [*step([low for low, _ in spans], -1, format).tolist(), end]
    passing = [cell for kind, cell in cells if kind not in barred]
    gaps = []
    for low, high in zip(lows, highs, strict=True):
        inside = [
            cell
            for cell in passing
            if cell.lowest.position <= high and cell.highest.position >= low
        ]
        if inside and low <= high:  # it ends at a point that passed, not beside one that did not
            first, last = (
                min(cell.lowest.position for cell in inside),
                max(cell.highest.position for cell in inside),
            )
            gaps.append((max(low, first), min(high, last)))

    def extent(gap: Interval) -> tuple[float, int]:
        low, high = (math.asinh(min(max(end, -64), 64)) for end in gap)
        first, last = to_ordinals(gap, format).tolist()
        return high - low, last - first

    return max(gaps, key=extent, default=None)
