"""The rows of the verdict, ULP, overflow and speed tables, for any format to lay out."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers, wording
from lossprobe_reports.model import Finding, Result, Run, by_candidate, worst_first


class Table(NamedTuple):
    title: str
    headers: list[str]
    rows: list[list[str]]
    note: str = ""
    """What a reader needs to understand the cells."""


Namer = Callable[[Result], list[str]]


def _namer(run: Run, name_of: Callable[[str], str]) -> tuple[list[str], Namer]:
    """The leading columns. The quantity is shown only if it is not always the value."""
    columns = 2 + any(result.quantity != "value" for result in run.results)
    return ["candidate", "dtype", "of"][:columns], lambda result: [
        " ".join(filter(None, [name_of(result.candidate), result.options])),
        result.dtype,
        result.quantity,
    ][:columns]


def nanoseconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def grid(run: Run, name_of: Callable[[str], str] = str) -> Table:
    """A row for each candidate and quantity, with its dtypes side by side."""
    dtypes = [dtype for dtype in FORMATS if any(one.dtype == dtype for one in run.results)]
    rows = []
    for candidate, results in by_candidate(run).items():
        for quantity, alike in by_row(results).items():
            cells = (
                " / ".join(verdict_cell(one) for one in alike if one.dtype == dtype) or "-"
                for dtype in dtypes
            )
            rows.append([name_of(candidate), quantity, *cells])
    return Table("", ["candidate", "of", *dtypes], rows)


def by_row(results: list[Result]) -> dict[str, list[Result]]:
    """One candidate's results by quantity, and by whatever else differs besides the dtype."""
    several = len({wording.function_text(result) for result in results}) > 1
    rows: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        truth = "own formula" if result.truth == "own-formula" else wording.function_text(result)
        quantity = wording.QUANTITIES.get(result.quantity, result.quantity)
        rows[", ".join(filter(None, [quantity, truth * several, result.options]))].append(result)
    return rows


def verdict_cell(result: Result) -> str:
    return wording.verdict_text(result) + ", hazard" * result.has_hazard


def verdicts(run: Run, name_of: Callable[[str], str] = str) -> Table:
    headers, lead = _namer(run, name_of)
    rows = [
        [
            *lead(result),
            wording.verdict_text(result),
            wording.error_cell(result.max_ulp, result.dtype),
            result.coverage,
            f"{result.points:,}",
            nanoseconds(result.ns_per_element),
            _worst_kinds(result),
        ]
        for result in worst_first(run.results)
    ]
    columns = ["verdict", "max ULP", "coverage", "points", "ns each", "worst kind"]
    return Table("Verdicts", [*headers, *columns], rows, wording.LOST)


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
                wording.error_cell(error, result.dtype)
                for error in (summary.max_ulp, summary.p99_ulp, summary.median_ulp)
            )
            for summary in result.by_label
        }
        rows.append([*lead(result), *(figures.get(name, "") for name in classes)])
    names = [wording.label_text(name) or "all inputs" for name in classes]
    note = f"A ULP is the gap between neighbouring floats. {wording.LOST}"
    return Table("ULP error: max / 99th percentile / median", [*headers, *names], rows, note)


def overflows(run: Run, name_of: Callable[[str], str] = str, brief: bool = False) -> Table:
    """If `brief`, kinds in one range share a row, and a result shows only its first hazard."""
    headers, lead = _namer(run, name_of)
    rows = []
    for result in run.results:
        alike: dict[tuple[str, str], list[Finding]] = defaultdict(list)
        for finding in result.findings:
            shown = not (brief and finding.is_hazard and finding is not result.hazards[0])
            if finding.verdict == "broken" and shown:
                span = wording.span_text(finding, result) + " (hazard)" * finding.is_hazard
                alike["" if brief else finding.kind, span].append(finding)
        for (_, span), findings in alike.items():
            first = findings[0]
            got = wording.got_text(first, result)
            rows.append(
                [
                    *lead(result),
                    ",".join(sorted({one.label_class for one in findings} - {"none"})) or "-",
                    span,
                    wording.inputs_text(first.witness, result),
                    first.kind if got == "-" else got,
                    numbers.exact_text(first.witness.exact, 3).replace("nan", "none"),
                ]
            )
    note = "Max is the largest float. A hazard lies outside the inputs that training usually meets."
    columns = ["labels", "range", "example", "got", "true"]
    return Table("Overflow and NaN cases", [*headers, *columns], rows, note)


def speeds(run: Run, name_of: Callable[[str], str] = str) -> Table:
    headers, lead = _namer(run, name_of)
    rows = []
    for result in run.results:
        cells = []
        for inputs in ("ordinary", "extreme"):
            times = [timing.ns_per_element for timing in result.timings if timing.inputs == inputs]
            cells += [nanoseconds(times[at] if times else None) for at in (0, -1)]
        rows.append([*lead(result), wording.verdict_text(result), *cells])
    columns = [
        f"{inputs} {size}" for inputs in ("ordinary", "extreme") for size in ("small", "large")
    ]
    title = "Speed: ns per element, by inputs and batch size"
    note = "A loss of whole calls is timed by the call." * any(
        result.variable == "input" for result in run.results
    )
    return Table(title, [*headers, "verdict", *columns], rows, note)


DETAILS = (ulp_errors, overflows, speeds)


def calls(results: list[Result], brief: bool = False) -> list[str]:
    """How one candidate was called, then remarks and what was skipped, each said once.

    If `brief`, it leaves out counts and details that differ from one result to the next.
    """
    said: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        called, skipped = wording.call_text(result), result.skipped
        if brief:
            called = called.partition("; ")[0]
            skipped = [re.sub(r"^[\d,]+ points?", "some points", reason) for reason in skipped]
        for line in (called, *result.remarks, *(f"skipped {reason}" for reason in skipped)):
            said[line].append(result)

    def scope(some: list[Result]) -> str:
        parts = []
        for field in ("dtype", "quantity"):
            here, everywhere = (
                dict.fromkeys(getattr(result, field) for result in group)
                for group in (some, results)
            )
            parts += [", ".join(here)] if len(here) < len(everywhere) else []
        return f" ({'; '.join(parts)})" if parts else ""

    return [line + scope(some) for line, some in said.items()]
