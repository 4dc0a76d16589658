"""Reads a tally as regions: where each kind of failure lies, and where none does."""

import functools
import itertools
import math
from typing import NamedTuple

from lossprobe.functions import Interval
from lossprobe.scoring.cells import NAN_CELL
from lossprobe.scoring.floats import step, to_ordinals
from lossprobe.scoring.kinds import UNMEASURED, Kind
from lossprobe.scoring.tally import Entry, Place, Point, Tally
from lossprobe_references.formats import Format

# Two clean binades end a region. A shorter gap is as likely a lull in scattered failures.
_GAP_CELLS = 8


class Region(NamedTuple):
    label_class: int
    kind: Kind
    batched: bool
    entry: Entry
    scattered: bool
    """Whether points that pass lie inside it."""
    narrowest: Point
    """One with the fewest inputs."""


def regions_of(tally: Tally) -> list[Region]:
    places = sorted(
        (place for place in tally.entries if place.kind not in (Kind.OK, *UNMEASURED)),
        key=lambda place: (place.label_class, place.kind, place.batched, place.cell),
    )
    runs: list[list[Place]] = []
    for place in places:
        if runs and _continues(tally, runs[-1][-1], place):
            runs[-1].append(place)
        else:
            runs.append([place])
    return [_region(tally, run) for run in runs]


def _continues(tally: Tally, last: Place, place: Place) -> bool:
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


def _region(tally: Tally, run: list[Place]) -> Region:
    entry = functools.reduce(Entry.merged, (tally.entries[place] for place in run))
    cells = range(run[0].cell, run[-1].cell + 1)
    passing = (tally.entries.get(run[0]._replace(kind=Kind.OK, cell=cell)) for cell in cells)
    scattered = any(
        entry.lowest.x < point.x < entry.highest.x for each in passing if each for point in each[1:]
    )
    kept = (point for place in run for point in tally.entries[place][1:])
    narrowest = min(kept, key=lambda point: len(point.group.xs) if point.group else 1)
    return Region(run[0].label_class, run[0].kind, run[0].batched, entry, scattered, narrowest)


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
