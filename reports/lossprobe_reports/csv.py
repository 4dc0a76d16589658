"""One row for each finding, and one for each result that has none."""

import csv
import io

from lossprobe_reports import numbers, wording
from lossprobe_reports.model import Finding, Result, Run, Skipped

_COLUMNS = (
    "candidate function quantity dtype verdict coverage points max_ulp ns_per_element "
    "kind label_class count lowest highest witness got exact cause replay reach onset gate"
)


def _text(value: str) -> str:
    """With a leading apostrophe where a spreadsheet would otherwise run it as a formula."""
    value = wording.printable(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value


def _finding(result: Result, finding: Finding) -> list[object]:
    return [
        _text(finding.kind),
        _text(finding.label_class),
        finding.count,
        *(numbers.from_hex(end, result.dtype) for end in finding.range),
        wording.inputs_text(finding.witness, result),
        numbers.from_hex(finding.witness.got, result.dtype),
        numbers.exact_text(finding.witness.exact, 15),
        _text(
            "; ".join(
                filter(None, [finding.witness.detail, *wording.diagnosis_text(finding.diagnosis)])
            )
        ),
        _text(finding.replay),
        finding.reach,
        numbers.from_hex(finding.onset, result.dtype) if finding.onset else "",
    ]


def render(run: Run) -> str:
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(_COLUMNS.split())
    for result in run.results:
        names = map(
            _text, (result.candidate, wording.function_text(result), result.quantity, result.dtype)
        )
        lead = [
            *names,
            result.verdict,
            result.coverage,
            result.points,
            result.max_ulp,
            result.ns_per_element,
        ]
        gate = "failed" if result.failures else "undecided" if result.untested else "passed"
        rows = [_finding(result, one) for one in result.findings] or [[""] * 12]
        writer.writerows([*lead, *row, gate] for row in rows)
    lapses = [Skipped("", lapse) for lapse in run.lapses]
    for verdict, gate, omissions in (
        ("skipped", "", run.skipped),
        ("error", "undecided", run.errors),
        ("lapse", "failed", lapses),
    ):
        for one in omissions:
            lead = [
                _text(one.candidate),
                "",
                _text(one.quantity or ""),
                _text(one.dtype or ""),
                verdict,
            ]
            writer.writerow([*lead, *[""] * 12, _text(one.reason), "", "", "", gate])
    return output.getvalue()
