"""The report for a terminal or a CI log, within 100 columns."""

import textwrap
from collections.abc import Iterator
from pathlib import PurePath

from tabulate import tabulate

from lossprobe_reports import effects, tables, wording
from lossprobe_reports.model import Finding, Result, Run, worst_first
from lossprobe_reports.wording import printable

WIDTH = 100
_LONGEST_NAME = 24
# With more results than this, each candidate's worst finding is all that is put in words.
_FEW_RESULTS = 12


def render(run: Run) -> str:
    if effects.are_known(run):
        return effects.render(run, wrap, finding_lines)
    names = _short_names(run)
    sections = []
    if run.results:
        sections += [
            table_text(tables.verdicts(run, names.__getitem__)),
            *_findings(run),
            _calls(run),
        ]
        sections += [table_text(build(run, names.__getitem__)) for build in tables.DETAILS]
    if any(result.verdict in ("broken", "wrong") for result in run.results):
        sections.append("`lossprobe fix CANDIDATE` prints a verified patch.")
    if run.skipped:
        sections.append(
            "\n".join(
                ["Skipped", *(wrap(wording.skipped_text(skipped)) for skipped in run.skipped)]
            )
        )
    return "".join(f"{section}\n\n" for section in sections).removesuffix("\n")


def wrap(text: str, indent: int = 2) -> str:
    margin = " " * indent
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=margin,
        subsequent_indent=margin + "  ",
        break_on_hyphens=False,
    )


def _short_names(run: Run) -> dict[str, str]:
    """Table labels. Full names stand in the sections between."""
    names: dict[str, str] = {}
    for name in dict.fromkeys(result.candidate for result in run.results):
        options = (
            name,
            PurePath(name).name,
            name.rpartition(":")[2],
            "..." + name[3 - _LONGEST_NAME :],
        )
        short = next(option for option in options if len(option) <= _LONGEST_NAME)
        names[name] = f"{short}#{len(names) + 1}" if short in names.values() else short
    return names


def table_text(table: tables.Table) -> str:
    if not table.rows:
        return f"{table.title}\n  none"
    rows = [[printable(cell) for cell in row] for row in (table.headers, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    words = [
        max(len(word) for cell in column for word in cell.split(" "))
        for column in zip(*rows, strict=True)
    ]
    while sum(widths) + 2 * (len(widths) - 1) > WIDTH:  # fold between words first
        widths[max(range(len(widths)), key=lambda at: (widths[at] > words[at], widths[at]))] -= 1
    headers, *body = (
        [
            textwrap.fill(cell, width or 1, break_on_hyphens=False)
            for cell, width in zip(row, widths, strict=True)
        ]
        for row in rows
    )
    # Headers go in as a row, because tabulate would pad each by two columns.
    lines = [headers, ["-" * width for width in widths], *body]
    return f"{table.title}\n{tabulate(lines, tablefmt='plain', disable_numparse=True)}"


def _findings(run: Run) -> Iterator[str]:
    few, shown = len(run.results) <= _FEW_RESULTS, set[str]()
    for result in worst_first(run.results):
        if not result.findings or (not few and result.candidate in shown):
            continue
        shown.add(result.candidate)
        firsts = {finding.kind: finding for finding in reversed(result.findings)}
        chosen = [finding for finding in result.findings if firsts[finding.kind] is finding][
            : None if few else 1
        ]
        if len(run.results) <= 2:
            chosen = [
                finding for finding in result.findings if finding.sets_verdict or finding in chosen
            ]
        lines = [wrap(f"{wording.title(result)}: {result.verdict}", 0)]
        lines += [line for finding in chosen for line in finding_lines(finding, result)]
        if len(result.findings) > len(chosen):
            lines.append(f"  {len(result.findings) - len(chosen)} more in the --out report")
        if result.verdict != "accurate" and result.variable != "input":
            lines.append(wrap(wording.safe_ranges(result)))
        yield "\n".join(lines)


def finding_lines(finding: Finding, result: Result) -> list[str]:
    return [
        wrap(f"{wording.kind_text(finding)}: {wording.statement(finding, result)}"),
        wrap(wording.evidence(finding, result), 4),
        *(wrap(line, 4) for line in wording.diagnosis_text(finding.diagnosis)[:1]),
        _command(finding.replay),
    ]


def _command(command: str) -> str:
    """Folded between options with backslashes, so that it can still be pasted."""
    first, *options = printable(command).split(" --")
    lines = [f"    {first}"]
    for option in options:
        if len(lines[-1]) + len(option) + 5 > WIDTH and not first.startswith("lossprobe."):
            lines[-1] += " \\"
            lines.append("     ")
        lines[-1] += f" --{option}"
    return "\n".join(lines)


def _calls(run: Run) -> str:
    lines = ["How each candidate was called"]
    for candidate, (called, *others) in tables.calls(run).items():
        lines += [wrap(f"{candidate}: {called}"), *(wrap(path, 4) for path in others)]
    return "\n".join(lines)
