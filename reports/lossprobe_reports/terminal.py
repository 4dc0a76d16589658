"""The full report for a terminal or a CI log, and the layout that shorter ones share."""

import textwrap
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from tabulate import tabulate

from lossprobe_reports import commands, ranking, tables, wording
from lossprobe_reports.model import Finding, Result, Run, by_candidate, worst_first
from lossprobe_reports.wording import printable

WIDTH = 100
_LONGEST_NAME = 24


def render(run: Run) -> str:
    """Every table and every finding."""
    names = short_names(run)
    sections = []
    if run.results:
        builds = (tables.verdicts, *tables.DETAILS)
        sections += [table_text(build(run, names.__getitem__)) for build in builds]
        sections += [*_findings(run), _calls(run), *map(wrap_line, ranking.sentences(run))]
    return joined([*sections, skipped_section(run)])


def joined(sections: Iterable[str]) -> str:
    return "".join(f"{section}\n\n" for section in sections if section).removesuffix("\n")


def skipped_section(run: Run) -> str:
    lines = [wrap(line) for line in wording.omission_lines(run.skipped)]
    return "\n".join(["Skipped", *lines]) if lines else ""


def wrap_line(text: str) -> str:
    return wrap(text, 0)


def wrap(text: str, indent: int = 2) -> str:
    margin = " " * indent
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=margin,
        subsequent_indent=margin + "  ",
        break_on_hyphens=False,
    )


def short_names(run: Run) -> dict[str, str]:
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
    text = tabulate(lines, tablefmt="plain", disable_numparse=True)
    return "\n".join(filter(None, [table.title, text, wrap_line(table.note)]))


def _findings(run: Run) -> Iterator[str]:
    for result in worst_first(run.results):
        if result.findings:
            lines = [wrap_line(f"{wording.title(result)}: {wording.verdict_text(result)}")]
            lines += [line for one in result.findings for line in finding_lines(one, result)]
            if result.verdict != "accurate" and result.variable != "input":
                lines.append(wrap(wording.safe_ranges(result)))
            yield "\n".join(lines)


def finding_lines(finding: Finding, result: Result) -> list[str]:
    return [
        wrap(f"{wording.kind_text(finding)}: {wording.statement(finding, result)}"),
        wrap(wording.evidence(finding, result), 4),
        *(wrap(line, 4) for line in wording.diagnosis_text(finding.diagnosis)[:1]),
        command_text(finding.replay),
    ]


def command_text(command: str, indent: int = 4) -> str:
    """Folded between options with backslashes, so that it can still be pasted."""
    first, *options = commands.parts(printable(command))
    lines = [" " * indent + first]
    for option in options:
        if len(lines[-1]) + len(option) + 3 > WIDTH:
            lines[-1] += " \\"
            lines.append(" " * (indent + 1))
        lines[-1] += f" {option}"
    return "\n".join(lines)


def _calls(run: Run) -> str:
    lines = ["How each candidate was called"]
    for candidate, results in by_candidate(run).items():
        called, *others = tables.calls(results)
        lines += [wrap(f"{candidate}: {called}"), *(wrap(line, 4) for line in others)]
    return "\n".join(lines)
