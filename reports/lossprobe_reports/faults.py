"""Groups a candidate's findings by cause, since one bad line shows in every dtype and label."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers, wording
from lossprobe_reports.model import SEVERITIES, VERDICTS, Cause, Finding, Result

_BY_USE = ("float32", "bfloat16", "float16", "float64")
_MOST_HARMS = 3


class Seen(NamedTuple):
    result: Result
    finding: Finding


@dataclass
class Fault:
    """The findings that share a cause, the most telling first."""

    seen: list[Seen]

    @property
    def result(self) -> Result:
        return self.seen[0].result

    @property
    def finding(self) -> Finding:
        return self.seen[0].finding

    @property
    def cause(self) -> Cause | None:
        return _cause(self.finding)

    @property
    def place(self) -> str:
        return wording.place_text(self.cause) if self.cause else ""

    @property
    def code(self) -> str:
        return self.cause.code if self.cause else ""

    @property
    def severity(self) -> str:
        return self.finding.severity

    @property
    def is_harmful(self) -> bool:
        return self.severity in ("broken", "wrong")

    @property
    def headline(self) -> str:
        """The harm and its onset."""
        path = f", with {self.finding.path}" * bool(self.finding.path)
        onset = wording.onset_text(self.finding, self.result)
        return f"{onset}{self._labels}, in {self.result.dtype}{path}"

    @property
    def _labels(self) -> str:
        """Named only if some are spared."""
        classes = {
            finding.label_class
            for result, finding in self.seen
            if result is self.result and finding.severity == self.severity
        }
        tested = [summary.label_class for summary in self.result.by_label]
        hit = [wording.label_text(name) for name in tested if name in classes]
        return f", with {' or '.join(hit)}" if 0 < len(hit) < len(tested) else ""

    @property
    def one_line(self) -> str:
        line = self.place.rpartition("/")[2].removesuffix(" (backward)")
        return self.headline + (f" ({self.cause.cause} at {line})" if self.cause and line else "")

    @property
    def explanation(self) -> list[str]:
        """Why it happens, what else that does, and where else."""
        others, elsewhere = "; ".join(self.other_harms[:_MOST_HARMS]), self.elsewhere
        lines = [
            self.reason,
            others and f"it also gives: {others}",
            elsewhere and f"likewise in {elsewhere}",
        ]
        return [line for line in lines if line]

    @property
    def elsewhere(self) -> str:
        """Where the same harm begins in the other dtypes."""
        lead, onsets = self.finding, dict[str, str]()
        placed = lead.witness.batch is None and lead.kind != "infinite-input"
        for result, finding in self.seen:
            alike = (finding.kind, finding.reach) == (lead.kind, lead.reach)
            if alike and result.dtype != self.result.dtype and _side(finding) == _side(lead):
                onset = finding.onset and placed and wording.input_text(finding.onset, result)
                onsets.setdefault(result.dtype, f" from {onset}" if onset else "")
        return ", ".join(dtype + onsets[dtype] for dtype in FORMATS if dtype in onsets)

    @property
    def other_harms(self) -> list[str]:
        """What else the cause does in the same dtype: one region of each kind."""
        harms: dict[object, str] = {}
        for result, finding in self.seen:
            if result.dtype == self.result.dtype and finding.severity in ("broken", "wrong"):
                same = finding.kind == self.finding.kind and result is self.result
                region = finding.range if finding.verdict == "broken" and same else None
                key = finding.kind, result.quantity, region
                harms.setdefault(key, wording.onset_text(finding, result))
        return list(dict.fromkeys(harms.values()))[1:]

    @property
    def evidence(self) -> str:
        return wording.evidence(self.finding, self.result)

    @property
    def reason(self) -> str:
        """The cause without its line or, where none was traced, what is known instead."""
        if cause := self.cause:
            return f"{cause.cause} in {cause.operation}: {cause.reason}"
        return next(iter(wording.diagnosis_text(self.finding.diagnosis)), "")


def faults_of(results: list[Result]) -> list[Fault]:
    """The gravest first. Among equals, the dtypes that most people train in lead."""
    seen = [
        (_rank(result, finding), at, Seen(result, finding))
        for result in results
        for at, finding in enumerate(result.findings)
    ]
    groups: dict[object, list[Seen]] = defaultdict(list)
    for *_, one in sorted(seen, key=lambda entry: entry[:2]):
        groups[_key(one)].append(one)
    return [Fault(group) for group in groups.values()]


def worth_showing(results: list[Result]) -> list[Fault]:
    """Without the notes, unless only they can be what fails the gate."""
    faults = faults_of(results)
    if any(result.failures and result.verdict == "accurate" for result in results):
        return faults
    return [fault for fault in faults if fault.severity != "note"]


def clean_text(results: list[Result]) -> str:
    """For a candidate with no fault to show."""
    points = numbers.counted(sum(result.points for result in results), "point")
    if any(result.verdict == "undecided" for result in results):
        return f"no fault in {points}, but part of what was asked for could not be judged"
    return f"within {max(result.budget for result in results):g} ULP at the {points} tested"


def _cause(finding: Finding) -> Cause | None:
    return next(iter(finding.diagnosis.causes), None) if finding.diagnosis else None


def _side(finding: Finding) -> bool:
    return (finding.onset or "").startswith("-")


def _key(seen: Seen) -> object:
    finding, cause = seen.finding, _cause(seen.finding)
    if cause is None:
        raised = finding.witness.detail.partition(":")[0] * (finding.kind == "exception")
        raised = raised if finding.sets_verdict else ""
        return finding.kind, finding.reach, raised
    # A hazard stays apart from lost digits of the same cause, which would hide it.
    return cause.cause, cause.operation, cause.place, finding.is_hazard


def _rank(result: Result, finding: Finding) -> tuple[int, ...]:
    return (
        bool(result.stale),
        SEVERITIES.index(finding.severity),
        -VERDICTS.index(finding.verdict),
        finding.kind == "infinite-input",
        _BY_USE.index(result.dtype),
        result.quantity != "value",
    )
