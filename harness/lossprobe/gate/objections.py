"""How findings differ from those that a baseline accepts."""

import math
from collections.abc import Iterator, Sequence

from lossprobe.gate import version_1
from lossprobe.gate.baselines import Baseline, ends_of, labels_of
from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers
from lossprobe_reports.changes import clearly_larger
from lossprobe_reports.model import MATERIAL_SHARE, MATERIAL_ULPS, VERDICT_OF_KIND, Finding, Result

# In binades. An exact edge moves by a few floats with libm; a scattered one by much more.
_EXACT_SLACK, _SCATTERED_SLACK = 0.03, 0.5
_ORDINARY_BINADES = (-8, 11)  # outside them a search is too sparse to place a scattered edge


_ROW_SLACK = 3  # times: rows are searched too thinly to place an onset or a peak more closely
_GROWTH = 2  # times, at a fixed input: another CPU's libm does not double a material error
_LESSER = {"lost-digits": ("wrong-value",), "clipped": ("lost-digits", "wrong-value")}
"""For a kind, the graver ones whose acceptance covers it."""


def objection(baseline: Baseline, result: Result, finding: Finding) -> str | None:
    """How a finding goes beyond what was accepted."""
    entry = baseline.entries.get(baseline.key_of(result))
    if entry is None:
        return "a new kind"
    old = entry.is_of_version_1
    kinds = {finding.kind, *_LESSER.get(finding.kind, ())}
    kinds |= version_1.former_kinds(finding, result) if old else set()
    known = [
        accepted
        for accepted in entry.accepted
        if accepted.kind in kinds
        and accepted.labels == labels_of(finding)
        and (accepted.witnesses or finding.verdict not in ("wrong", "broken"))
    ]
    if not known:
        return "a new kind"
    ranges = [text for region in known for text in region.ranges]
    if old and version_1.comes_nearer(finding, result, known):
        return "harm at a milder input"
    rows = isinstance(finding.witness.inputs[0], list)
    if not (old and rows) and not _covered(finding, result, list(map(ends_of, ranges))):
        return f"a wider region than {' and '.join(ranges)}"
    accepted = max(region.max_ulp for region in known)
    comparable = not finding.is_note and not (old and version_1.has_new_error(finding))
    error = finding.worst.ulp
    if rows and not old and not finding.witness.batch:
        # A row's largest error is a rare peak. Where it is material, `growth` measures it.
        comparable, error = comparable and finding.verdict == "lossy", error / _ROW_SLACK
    if comparable and clearly_larger(error, accepted, result.dtype):
        return f"a larger error than {numbers.ulps(accepted)} ULP"
    return None


def growth(baseline: Baseline, result: Result) -> str | None:
    """The first fixed input at which the harm is clearly more than was accepted."""
    entry = baseline.entries.get(baseline.key_of(result))
    if entry is None or entry.is_of_version_1:
        return None
    least = max(MATERIAL_SHARE, MATERIAL_ULPS * 2.0 ** (1 - FORMATS[result.dtype].precision))

    def text(share: float | None) -> str:
        return "no answer" if share is None else f"off by {share:.2%}" if share else "no harm"

    for at, now in sorted(result.harm.items(), key=lambda item: (len(item[0]), item[0])):
        before = entry.harm.get(at, 0.0)
        if before is not None and (now is None or now > _GROWTH * max(before, least)):
            return f"more harm at {at} ({text(now)}, and the baseline has {text(before)})"
    return None


def gone(baseline: Baseline, results: Sequence[Result], strict: bool) -> Iterator[str]:
    for key, alike in baseline.grouped(results).items():
        tested = {summary.label_class for result in alike for summary in result.by_label}
        found = {
            (finding.kind, labels_of(finding)) for result in alike for finding in result.findings
        }
        for accepted in baseline.entries[key].accepted if key in baseline.entries else ():
            counted = accepted.witnesses and (
                strict or VERDICT_OF_KIND[accepted.kind] != "accurate"
            )
            if (
                counted
                and accepted.labels in (*tested, "batch")
                and (accepted.kind, accepted.labels) not in found
            ):
                yield f"{' '.join(key)}: {accepted.kind} at labels {accepted.labels}"


def _covered(finding: Finding, result: Result, known: list[tuple[float, float]]) -> bool:
    low, high = map(float.fromhex, finding.range)
    if finding.witness.batch or math.isnan(low) or finding.is_note:
        return True  # these have no range that a seed would leave alone
    if isinstance(finding.witness.inputs[0], list):

        def onset(ends: tuple[float, float]) -> float:
            """As a logit's size, from 1 up."""
            return max(-math.log(ends[1] or 1e-320) if result.variable == "p" else ends[0], 1)

        return _ROW_SLACK * onset((low, high)) >= min(map(onset, known), default=math.inf)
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
