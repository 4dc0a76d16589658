"""What `explain` found, and its text."""

from dataclasses import dataclass

from lossprobe_reports import numbers, wording
from lossprobe_reports.model import Diagnosis, Finding, Result, Verdict, Witness
from lossprobe_reports.tables import Table
from lossprobe_reports.terminal import table_text, wrap


@dataclass
class Trial:
    """The fix at the witness."""

    verdict: Verdict
    got: str | None
    ulp: float | None
    ns_per_element: float | None


@dataclass
class Explanation:
    result: Result
    finding: Finding | None
    witness: Witness
    diagnosis: Diagnosis
    fix: str | None = None
    fix_library: str | None = None
    advice: str | None = None
    ns_before: float | None = None
    after: Trial | None = None

    def __str__(self) -> str:
        return (
            "\n\n".join(
                filter(None, [self._heading(), self._operations(), self._causes(), *self._fix()])
            )
            + "\n"
        )

    def _heading(self) -> str:
        result, finding = self.result, self.finding
        lines = [wrap(f"{wording.title(result)}: {result.verdict}", 0)]
        lines.append(wrap(f"{wording.function_text(result)}, called as {result.called}"))
        if finding is None:
            where = wording.inputs_text(self.witness, result)
            lines.append(
                wrap(
                    f"nothing fails; its largest error is {numbers.ulps(self.witness.ulp)} ULP, "
                    f"at {where}"
                )
            )
        else:
            lines += [
                wrap(f"{finding.kind}: {wording.statement(finding, result)}"),
                wrap(wording.evidence(finding, result)),
            ]
        return "\n".join(lines)

    def _operations(self) -> str:
        guilty = {cause.step: cause.cause for cause in reversed(self.diagnosis.causes)}
        rows = [
            [
                operation.place.rpartition("/")[2],
                operation.call,
                operation.computed,
                operation.exact,
                numbers.ulps(operation.ulp),
                guilty.get(operation.step, ""),
            ]
            for operation in self.diagnosis.operations
        ]
        headers = ["line", "operation", "computed", "exact", "ULP", "fault"]
        return table_text(Table("Operations", headers, rows)) if rows else ""

    def _causes(self) -> str:
        lines = [wrap(line, 0) for line in wording.diagnosis_text(self.diagnosis)]
        if self.diagnosis.causes and self.diagnosis.causes[0].code:
            lines.insert(1, wrap(self.diagnosis.causes[0].code, 4))
        return "\n".join(lines)

    def _fix(self) -> list[str]:
        if self.fix is None:
            return []
        parts = [
            f"Write instead ({self.fix_library}):",
            f"```python\n{self.fix}```",
            self.advice or "",
        ]
        if self.after is not None and self.finding is not None:
            dtype, after = self.result.dtype, self.after

            def speed(ns: float | None) -> str:
                return "-" if ns is None else f"{ns:.3g}"

            error = numbers.ulps(self.witness.ulp or None)
            rows = [
                [
                    "before",
                    wording.got_text(self.finding, self.result),
                    error,
                    self.finding.kind,
                    speed(self.ns_before),
                ],
                [
                    "after",
                    numbers.from_hex(after.got, dtype) if after.got else "-",
                    numbers.ulps(after.ulp),
                    after.verdict,
                    speed(after.ns_per_element),
                ],
            ]
            parts.append(
                table_text(
                    Table("At the witness", ["", "got", "ULP", "outcome", "ns per element"], rows)
                )
            )
        return parts
