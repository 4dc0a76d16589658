"""What `explain` found, and its text."""

from dataclasses import dataclass

from lossprobe_reports import effects, wording
from lossprobe_reports.model import Diagnosis, Finding, Result, Witness
from lossprobe_reports.patch import Patch
from lossprobe_reports.tables import Table
from lossprobe_reports.terminal import table_text, wrap


@dataclass
class Explanation:
    result: Result
    finding: Finding | None
    witness: Witness
    diagnosis: Diagnosis
    patch: Patch | None = None
    """As `fix` gives it."""

    def __str__(self) -> str:
        patch = str(self.patch or "").rstrip("\n")
        sections = [self._heading(), self._operations(), self._causes(), patch]
        return "\n\n".join(filter(None, sections)) + "\n"

    def _heading(self) -> str:
        result, finding = self.result, self.finding
        lines = [wrap(f"{wording.title(result)}: {result.verdict}", 0)]
        lines.append(wrap(wording.call_text(result)))
        lines += map(wrap, effects.lines(result) if result.effect else ())
        if finding is None and result.effect and self.witness.whole:
            lines.append(wrap("nothing fails"))
        elif finding is None:
            where = wording.inputs_text(self.witness, result)
            lines.append(
                wrap(
                    f"nothing fails; its largest error is "
                    f"{wording.error_text(self.witness.ulp, result.dtype)}, at {where}"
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
                wording.line_text(operation),
                operation.call,
                operation.computed,
                operation.exact,
                wording.operation_error(operation),
                guilty.get(operation.step, ""),
            ]
            for operation in self.diagnosis.operations
        ]
        headers = ["line", "operation", "computed", "exact", "ULP", "fault"]
        note = wording.LOST * any(row[4] == "lost" for row in rows)
        return table_text(Table("Operations", headers, rows, note)) if rows else ""

    def _causes(self) -> str:
        lines = [wrap(line, 0) for line in wording.diagnosis_text(self.diagnosis)]
        if self.diagnosis.causes and self.diagnosis.causes[0].code:
            lines.insert(1, wrap(self.diagnosis.causes[0].code, 4))
        return "\n".join(lines)
