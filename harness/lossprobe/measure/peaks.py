"""Settles a float32 search that ends near the budget, by sweeping around its highest errors.

The largest error of a few roundings can lie at a single input, which no search is sure to meet.
"""

import functools
from dataclasses import dataclass

import numpy as np

from lossprobe.inputs.scalars import swept_soft_labels
from lossprobe.measure.case import Case
from lossprobe.measure.gather import Collector
from lossprobe.measure.sweep import Sweep, bit_ranges
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.kinds import FAILURES, Kind
from lossprobe.scoring.regions import regions_of
from lossprobe.scoring.tally import Tally

# Shares of the budget. In tests/benchmarks/test_search_verdicts.py a search sees at least 0.76 of
# the maximum; a single cell gets fewer points, and may show less of its own.
_NEAR, _WORTH_SWEEPING = 0.65, 0.55
_STRETCH = 1 << 21  # bit patterns in a quarter of a binade, which is a cell of ordinary size
_MOST_STRETCHES, _ROUND = 48, 6  # about a second on two cores, with a look after every few


@dataclass(frozen=True)
class _PeakSweep(Sweep):
    def run(self) -> Tally:
        tally = super().run()
        tally.histogram.fill(0)  # inputs that were chosen for their error stay out of percentiles
        return tally


def sweep_peaks(collector: Collector, case: Case, labels: Labels) -> None:
    """Stops as soon as the verdict is no longer `accurate`."""
    tasks = _tasks(collector.tally, case, labels)[:_MOST_STRETCHES]
    for first in range(0, len(tasks), _ROUND):
        regions = (region for region in regions_of(collector.tally) if region.kind in FAILURES)
        points = ((region, point) for region in regions for point in region.points)
        if not collector.complete or any(one.is_working(at, case.working) for one, at in points):
            return
        collector.run(functools.partial(list, tasks[first : first + _ROUND]))


def _tasks(tally: Tally, case: Case, labels: Labels) -> list[Sweep]:
    """The highest peaks first, each at its own label and then at the others of its class."""
    budget, format = case.expected.budget, case.expected.format
    passing = (
        cell.worst for key, cell in tally.cells.items() if key.kind == Kind.OK and not key.path
    )
    peaks = [
        point
        for point in passing
        if point.example.is_scalar
        and abs(point.position) <= case.working
        and point.error >= _WORTH_SWEEPING * budget
    ]
    peaks.sort(key=lambda point: point.severity, reverse=True)
    if not peaks or peaks[0].error < _NEAR * budget:
        return []
    named = [label for label in labels if label is not None]
    soft = [label for label in named if 0 < label < 1]
    soft += swept_soft_labels(format) if None in labels else ()
    tasks = []
    for peak in peaks:
        start = int(np.float32(peak.position).view(np.uint32)) // _STRETCH * _STRETCH
        for label in (peak.label, *(soft if 0 < peak.label < 1 else ())):
            for first, end in bit_ranges(case):
                first, end = max(first, start), min(end, start + _STRETCH)
                if end > first:
                    tasks.append(_PeakSweep(case, case.held(label), first, end - first))
    return list(dict.fromkeys(tasks))
