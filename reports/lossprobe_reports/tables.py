"""The rows of the verdict, ULP, overflow and speed tables, for any format to lay out."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from lossprobe_reports import numbers, wording
from lossprobe_reports.model import Finding, Result, Run, worst_first


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]


Namer = Callable[[Result], list[str]]


def _namer(run: Run, name_of: Callable[[str], str]) -> tuple[list[str], Namer]:
    """The leading columns. The quantity is shown only if it is not always the value."""
    columns = 2 + any(result.quantity != "value" for result in run.results)
    return ["candidate", "dtype", "of"][:columns], lambda result: [
        name_of(result.candidate),
        result.dtype,
        result.quantity,
    ][:columns]


def _nanoseconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def verdicts(run: Run, name_of: Callable[[str], str] = str) -> Table:
    headers, lead = _namer(run, name_of)
    rows = [
        [
            *lead(result),
            result.verdict,
            numbers.ulps(result.max_ulp),
            result.coverage,
            f"{result.points:,}",
            _nanoseconds(result.ns_per_element),
            _worst_kinds(result),
        ]
        for result in worst_first(run.results)
    ]
    return Table(
        "Verdicts", [*headers, "verdict", "max ULP", "coverage", "points", "ns", "worst kind"], rows
    )


def _worst_kinds(result: Result) -> str:
    """The one behind the verdict and, unless that is `broken`, the mildest hazard."""
    findings = [finding for finding in result.findings if not finding.is_note]
    hazards = [finding for finding in findings if finding.is_hazard and result.verdict != "broken"]
    return ", ".join(dict.fromkeys(map(wording.kind_text, findings[:1] + hazards[:1])))


def ulp_errors(run: Run, name_of: Callable[[str], str] = str) -> Table:
    headers, lead = _namer(run, name_of)
    classes = list(
        dict.fromkeys(summary.label_class for result in run.results for summary in result.by_label)
    )
    rows = []
    for result in run.results:
        figures = {
            summary.label_class: " / ".join(
                map(numbers.ulps, (summary.max_ulp, summary.p99_ulp, summary.median_ulp))
            )
            for summary in result.by_label
        }
        rows.append([*lead(result), *(figures.get(name, "") for name in classes)])
    names = [wording.label_text(name) or "all inputs" for name in classes]
    return Table("ULP error: max / 99th percentile / median", [*headers, *names], rows)


def overflows(run: Run, name_of: Callable[[str], str] = str) -> Table:
    headers, lead = _namer(run, name_of)
    rows = []
    for result in run.results:
        alike: dict[tuple[str, str], list[Finding]] = defaultdict(list)
        for finding in result.findings:
            if finding.verdict == "broken":
                span = wording.span_text(finding, result) + " (hazard)" * finding.is_hazard
                alike[finding.kind, span].append(finding)
        for (kind, span), findings in alike.items():
            first = findings[0]
            got = wording.got_text(first, result)
            rows.append(
                [
                    *lead(result),
                    ",".join(dict.fromkeys(finding.label_class for finding in findings)),
                    span,
                    wording.inputs_text(first.witness, result),
                    kind if got == "-" else got,
                    numbers.exact_text(first.witness.exact, 3),
                ]
            )
    return Table(
        "Overflow and NaN cases", [*headers, "labels", "range", "witness", "got", "true"], rows
    )


def speeds(run: Run, name_of: Callable[[str], str] = str) -> Table:
    headers, lead = _namer(run, name_of)
    rows = []
    for result in run.results:
        cells = []
        for inputs in ("ordinary", "extreme"):
            times = [timing.ns_per_element for timing in result.timings if timing.inputs == inputs]
            cells += [_nanoseconds(times[at] if times else None) for at in (0, -1)]
        rows.append([*lead(result), result.verdict, *cells])
    columns = [
        f"{inputs} {size}" for inputs in ("ordinary", "extreme") for size in ("small", "large")
    ]
    return Table(
        "Speed: ns per element, by inputs and batch size", [*headers, "verdict", *columns], rows
    )


DETAILS = (ulp_errors, overflows, speeds)


def calls(run: Run) -> dict[str, list[str]]:
    """For each candidate: how it was called, then remarks and what was skipped, each said once."""
    lines: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in run.results:
        called = f"{wording.function_text(result)}, called as {result.called}"
        for line in (called, *result.remarks, *(f"skipped {reason}" for reason in result.skipped)):
            lines[result.candidate][line].append(result)

    def scope(candidate: str, results: list[Result]) -> str:
        everything = [result for result in run.results if result.candidate == candidate]
        parts = []
        for field in ("dtype", "quantity"):
            some, all_ = (
                dict.fromkeys(getattr(result, field) for result in group)
                for group in (results, everything)
            )
            parts += [", ".join(some)] if len(some) < len(all_) else []
        return f" ({'; '.join(parts)})" if parts else ""

    return {
        candidate: [line + scope(candidate, results) for line, results in said.items()]
        for candidate, said in lines.items()
    }
