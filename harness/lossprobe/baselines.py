"""A baseline: the findings that a team has accepted, and how far each may reach.

Where failures are scattered, their outermost point depends on the seed. So a baseline records its
regions from a second run at half the budget: what any seed finds at the full budget lies inside.
"""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lossprobe import files, parsing, witnesses
from lossprobe.errors import LossprobeError
from lossprobe.importing import is_file_spec
from lossprobe.pipeline.job import Witnesses
from lossprobe_reports import numbers, wording
from lossprobe_reports.changes import clearly_larger
from lossprobe_reports.model import VERDICT_OF_KIND, Finding, Result

Key = tuple[str, str, str, str]
"""Candidate, function, dtype and quantity."""

VERSION = 1
# In binades. An exact edge moves by a few floats with libm; a scattered one by much more.
_EXACT_SLACK, _SCATTERED_SLACK = 0.03, 0.5
_ORDINARY_BINADES = (-8, 11)  # outside them a search is too sparse to place a scattered edge


class Accepted(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    kind: str
    labels: Literal["0", "1", "soft", "hard", "none", "batch"]
    ranges: list[str]
    max_ulp: Annotated[float, msgspec.Meta(ge=0)] = 0
    witnesses: list[str] = []
    """None for a near miss: within the budget, but near enough for another seed to pass it."""


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    candidate: str
    function: str
    dtype: Literal["float16", "bfloat16", "float32", "float64"]
    quantity: Literal["value", "grad", "hess"]
    labels: list[Literal["0", "1", "soft", "hard", "none"]]
    accepted: list[Accepted]

    @property
    def key(self) -> Key:
        return self.candidate, self.function, self.dtype, self.quantity


class _Version(msgspec.Struct):
    lossprobe_baseline: int


class _File(_Version, forbid_unknown_fields=True):
    results: list[Entry]


class Baseline:
    def __init__(self, path: Path, may_be_new: bool = False) -> None:
        self.path = path
        self.entries: dict[Key, Entry] = {}
        if path.exists():
            self._read()
        elif not may_be_new:
            raise LossprobeError(f"there is no baseline {path}; --update-baseline writes it")

    def _read(self) -> None:
        text = files.read_text(self.path)
        try:
            version = msgspec.json.decode(text, type=_Version).lossprobe_baseline
            if version != VERSION:
                raise ValueError(f"it has version {version}, and this lossprobe reads {VERSION}")
            for entry in msgspec.json.decode(text, type=_File).results:
                if self.entries.setdefault(entry.key, entry) is not entry:
                    raise ValueError(f"it lists {' '.join(entry.key)} twice")
                for each in entry.accepted:
                    parsing.one_of(*VERDICT_OF_KIND)(each.kind)
                    list(map(_ends, each.ranges)), list(map(witnesses.read, each.witnesses))
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise LossprobeError(f"{self.path} is not a usable baseline: {error}") from None

    def name_of(self, candidate: str) -> str:
        """Paths are kept relative to the baseline, so that it works from any folder."""
        if not is_file_spec(candidate):
            return candidate
        path, _, name = candidate.rpartition(":")
        return f"{os.path.relpath(Path(path).resolve(), self.path.resolve().parent)}:{name}"

    def key_of(self, result: Result) -> Key:
        function = (
            self.name_of(result.function)
            if ":" in result.function
            else wording.function_text(result)
        )
        return self.name_of(result.candidate), function, result.dtype, result.quantity

    def witnesses_of(self, candidate: str) -> tuple[tuple[str, str, Witnesses], ...]:
        return tuple(
            (
                entry.dtype,
                entry.quantity,
                tuple(witnesses.read(text) for each in entry.accepted for text in each.witnesses),
            )
            for entry in self.entries.values()
            if entry.candidate == self.name_of(candidate)
        )

    def objection(self, result: Result, finding: Finding) -> str | None:
        """How a finding goes beyond what was accepted."""
        entry = self.entries.get(self.key_of(result))
        # Where a wrong value is accepted, so is the lesser fault.
        kinds = (finding.kind, "wrong-value") if finding.kind == "lost-digits" else (finding.kind,)
        known = [
            each
            for each in (entry.accepted if entry else [])
            if each.kind in kinds and each.labels == _labels(finding)
        ]
        if not known:
            return "a new kind"
        ranges = [text for each in known for text in each.ranges]
        if not _covered(finding, result, list(map(_ends, ranges))):
            return f"a wider region than {' and '.join(ranges)}"
        accepted = max(each.max_ulp for each in known)
        if not finding.is_note and clearly_larger(finding.worst.ulp, accepted, result.dtype):
            return f"a larger error than {numbers.ulps(accepted)} ULP"
        return None

    def gone(self, results: Sequence[Result], strict: bool) -> Iterator[str]:
        for key, alike in self.grouped(results).items():
            tested = {each.label_class for result in alike for each in result.by_label}
            found = {(each.kind, _labels(each)) for result in alike for each in result.findings}
            for each in self.entries[key].accepted if key in self.entries else ():
                counted = each.witnesses and (strict or VERDICT_OF_KIND[each.kind] != "accurate")
                if (
                    counted
                    and each.labels in (*tested, "batch")
                    and (each.kind, each.labels) not in found
                ):
                    yield f"{' '.join(key)}: {each.kind} at labels {each.labels}"

    def grouped(self, results: Iterable[Result]) -> dict[Key, list[Result]]:
        grouped = defaultdict(list)
        for result in results:
            grouped[self.key_of(result)].append(result)
        return grouped

    def update(
        self, results: Sequence[Result], at_half_budget: Sequence[Result], strict: bool
    ) -> None:
        margins = self.grouped(at_half_budget)
        for key, alike in self.grouped(results).items():
            real, near = (
                [each for result in group for each in result.findings]
                for group in (alike, margins[key])
            )
            groups = defaultdict(list)
            for finding in (*real, *near):
                if strict or not finding.is_note:
                    groups[finding.kind, _labels(finding)].append(finding)
            accepted = [
                _accept(kind, labels, group, real, alike[0])
                for (kind, labels), group in sorted(groups.items())
            ]
            budget = alike[0].budget
            needed = [
                each
                for each in accepted
                if each.witnesses or not clearly_larger(budget, each.max_ulp, key[2])
            ]
            labels = sorted({each.label_class for result in alike for each in result.by_label})
            self.entries[key] = Entry(*key, labels, needed)  # type: ignore[arg-type]

    def write(self) -> None:
        content = _File(VERSION, [self.entries[key] for key in sorted(self.entries)])
        files.write_text(
            self.path, msgspec.json.format(msgspec.json.encode(content).decode()) + "\n"
        )


def _labels(finding: Finding) -> Any:
    return finding.label_class if finding.witness.batch is None else "batch"


def _accept(
    kind: str, labels: Any, group: list[Finding], real: list[Finding], result: Result
) -> Accepted:
    spans: list[list[float]] = []
    for low, high in sorted([*map(float.fromhex, each.range)] for each in group):
        if spans and (low <= spans[-1][1] or math.isnan(low)):
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    return Accepted(
        kind,
        labels,
        [":".join(numbers.shortest(end, result.dtype) for end in span) for span in spans],
        float(numbers.ulps(max(each.worst.ulp for each in group))),
        sorted(
            {
                witnesses.write(each.witness, result.dtype)
                for each in group
                if any(each is other for other in real)
            }
        ),
    )


def _ends(text: str) -> tuple[float, float]:
    return (math.nan, math.nan) if text == "nan:nan" else parsing.interval(text)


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
