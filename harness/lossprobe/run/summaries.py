"""A label class's figures: percentiles, safe ranges, and the shape of its error."""

import math
from collections import defaultdict

import numpy as np

from lossprobe.catalog.signature import Interval
from lossprobe.run.findings import class_name
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Integers
from lossprobe.scoring.grid import bin_ceiling
from lossprobe.scoring.kinds import FAILURES, NO_ANSWER, SCORED, TESTED, Kind
from lossprobe.scoring.regions import clear_range
from lossprobe.scoring.tally import Cell, Tally
from lossprobe_reports.model import LabelSummary

_BINS_AN_OCTAVE = 32


def summarise(
    tally: Tally,
    expected: Expected,
    label_class: int,
    max_ulp: float | None,
    complete: bool,
    proven: bool,
) -> LabelSummary | None:
    """None if the class has no points. Ranges are withheld where part of the plan was given up."""
    points = sum(
        cell.points
        for key, cell in tally.cells.items()
        if key.label_class == label_class and key.kind in TESTED and not key.path
    )
    if not points:
        return None
    histogram = tally.histogram[label_class]
    safe, finite = (
        _hex(clear_range(tally, label_class, kinds, expected.format)) if complete else None
        for kinds in ((*FAILURES, Kind.CAPPED), NO_ANSWER)
    )
    octaves = histogram.reshape(-1, _BINS_AN_OCTAVE).sum(axis=1).tolist()
    return LabelSummary(
        class_name(expected.function, label_class),
        points,
        max_ulp,
        _percentile(histogram, 0.99, max_ulp),
        _percentile(histogram, 0.5, max_ulp),
        proven,
        safe,
        finite,
        [
            (bin_ceiling(at * _BINS_AN_OCTAVE - 1) * 2, count)
            for at, count in enumerate(octaves)
            if count
        ],
        _profile(tally, label_class),
    )


def _hex(ends: Interval | None) -> tuple[str, str] | None:
    return None if ends is None else (ends[0].hex(), ends[1].hex())


def _percentile(histogram: Integers, share: float, max_ulp: float | None) -> float | None:
    if max_ulp is None or not histogram.any():
        return max_ulp
    totals = np.cumsum(histogram)
    at = int(np.searchsorted(totals, share * totals[-1]))
    return min(bin_ceiling(at), max_ulp) if at else 0.0  # the first bin is below the oracle's bound


def _profile(tally: Tally, label_class: int) -> list[tuple[float, float, float, str]]:
    cells: dict[int, dict[Kind, Cell]] = defaultdict(dict)
    for key, cell in tally.cells.items():
        drawn = key.kind in (Kind.OK, *FAILURES) and not key.batched
        if drawn and key.label_class == label_class and math.isfinite(cell.lowest.position):
            cells[key.cell][key.kind] = cell

    def brief(value: float) -> float:
        return max(min(float(f"{value:.4g}"), 1e308), -1e308)

    return [
        (
            brief(min(kind.lowest.position for kind in kinds.values())),
            brief(max(kind.highest.position for kind in kinds.values())),
            brief(max((kinds[kind].worst.error for kind in kinds if kind in SCORED), default=0)),
            max(kinds).label,
        )
        for _, kinds in sorted(cells.items())
    ]
