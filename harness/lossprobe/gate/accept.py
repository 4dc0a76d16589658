"""Writes a run's findings into a baseline.

Where failures are scattered, their outermost point depends on the seed. So a baseline records its
regions from a second run, with another seed and half the budget: what any seed finds at the full
budget lies inside.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lossprobe.config import witnesses
from lossprobe.gate.baselines import Accepted, Baseline, BaselineEntry, labels_of
from lossprobe_reports import numbers
from lossprobe_reports.changes import clearly_larger
from lossprobe_reports.model import Finding, Result


def accept(
    baseline: Baseline, results: Sequence[Result], at_half_budget: Sequence[Result], strict: bool
) -> None:
    margins = baseline.grouped(at_half_budget)
    for key, alike in baseline.grouped(results).items():
        real, near = (
            [finding for result in group for finding in result.findings]
            for group in (alike, margins[key])
        )
        # No budget moves the line of what is material, so the second run's harm is as real.
        real += [found for found in near if found.verdict in ("wrong", "broken")]
        groups = defaultdict(list)
        for finding in (*real, *near):
            if strict or finding.sets_verdict:
                groups[finding.kind, labels_of(finding)].append(finding)
        accepted = [
            _accepted(kind, labels, group, real, alike[0])
            for (kind, labels), group in sorted(groups.items())
        ]
        budget = alike[0].budget
        needed = [
            region
            for region in accepted
            if region.witnesses or not clearly_larger(budget, region.max_ulp, key[2])
        ]
        labels = sorted({summary.label_class for result in alike for summary in result.by_label})
        paths = sorted({path for result in alike for path in result.paths})
        harm = {at: share for result in alike for at, share in result.harm.items()}
        baseline.entries[key] = BaselineEntry(*key, labels, needed, paths, harm)  # type: ignore[arg-type]


def _accepted(
    kind: str, labels: Any, group: list[Finding], real: list[Finding], result: Result
) -> Accepted:
    spans: list[list[float]] = []
    for low, high in sorted([*map(float.fromhex, finding.range)] for finding in group):
        if spans and (low <= spans[-1][1] or math.isnan(low)):
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    return Accepted(
        kind,
        labels,
        [":".join(numbers.shortest(end, result.dtype) for end in span) for span in spans],
        float(numbers.ulps(max(finding.worst.ulp for finding in group))),
        sorted(
            {
                witnesses.write(finding.witness, result.dtype)
                for finding in group
                if any(finding is other for other in real)
            }
        ),
    )
