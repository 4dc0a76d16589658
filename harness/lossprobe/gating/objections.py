"""How findings differ from those that a baseline accepts."""

import math
from collections.abc import Iterator, Sequence

from lossprobe.gating.baselines import Baseline, ends_of, labels_of
from lossprobe_reports import numbers
from lossprobe_reports.changes import clearly_larger
from lossprobe_reports.model import VERDICT_OF_KIND, Finding, Result

# In binades. An exact edge moves by a few floats with libm; a scattered one by much more.
_EXACT_SLACK, _SCATTERED_SLACK = 0.03, 0.5
_ORDINARY_BINADES = (-8, 11)  # outside them a search is too sparse to place a scattered edge


def objection(baseline: Baseline, result: Result, finding: Finding) -> str | None:
    """How a finding goes beyond what was accepted."""
    entry = baseline.entries.get(baseline.key_of(result))
    # Where a wrong value is accepted, so is the lesser fault.
    kinds = (finding.kind, "wrong-value") if finding.kind == "lost-digits" else (finding.kind,)
    known = [
        each
        for each in (entry.accepted if entry else [])
        if each.kind in kinds and each.labels == labels_of(finding)
    ]
    if not known:
        return "a new kind"
    ranges = [text for each in known for text in each.ranges]
    if not _covered(finding, result, list(map(ends_of, ranges))):
        return f"a wider region than {' and '.join(ranges)}"
    accepted = max(each.max_ulp for each in known)
    if not finding.is_note and clearly_larger(finding.worst.ulp, accepted, result.dtype):
        return f"a larger error than {numbers.ulps(accepted)} ULP"
    return None


def gone(baseline: Baseline, results: Sequence[Result], strict: bool) -> Iterator[str]:
    for key, alike in baseline.grouped(results).items():
        tested = {each.label_class for result in alike for each in result.by_label}
        found = {(each.kind, labels_of(each)) for result in alike for each in result.findings}
        for each in baseline.entries[key].accepted if key in baseline.entries else ():
            counted = each.witnesses and (strict or VERDICT_OF_KIND[each.kind] != "accurate")
            if (
                counted
                and each.labels in (*tested, "batch")
                and (each.kind, each.labels) not in found
            ):
                yield f"{' '.join(key)}: {each.kind} at labels {each.labels}"


def _covered(finding: Finding, result: Result, known: list[tuple[float, float]]) -> bool:
    low, high = map(float.fromhex, finding.range)
    if isinstance(finding.witness.inputs[0], list) or math.isnan(low) or finding.is_note:
        return True  # rows, batches and notes have no range that a seed would leave alone
    loose = (
        finding.scattered
        or finding.label_class == "soft"
        or finding.verdict != "broken"
        or finding.kind in ("crash", "hang")
    )

    def position(x: float) -> float:
        """Signed binades from the smallest ordinary size; a probability's are its logit's."""
        if result.variable == "p":
            x = math.log(max(x, 1e-320)) - math.log(max(1 - x, 1e-17))
        size = max(math.log2(abs(x) or 1e-320), _ORDINARY_BINADES[0])
        return math.copysign(
            (min(size, _ORDINARY_BINADES[1]) if loose else size) - _ORDINARY_BINADES[0], x
        )

    slack, reached = _SCATTERED_SLACK if loose else _EXACT_SLACK, position(low)
    for start, end in sorted(
        (position(a) - slack, position(b) + slack) for a, b in known if a == a
    ):
        if start <= reached <= end:
            if position(high) <= end:
                return True
            reached = end
    return False
