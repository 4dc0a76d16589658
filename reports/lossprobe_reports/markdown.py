"""The report for a pull request or a job summary."""

import re

from tabulate import tabulate

from lossprobe_reports import tables, wording
from lossprobe_reports.model import Finding, Result, Run, worst_first

_ACTIVE = re.compile(r"[\\`*_\[\]<>&|~$@#!]|(?<=www)\.|:(?=[/\w]+:|//)")


def escape(text: str) -> str:
    # As character references: they also stop GitHub's links, mentions and emoji.
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};", wording.printable(text))


def code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {wording.printable(text)} {fence}"


def _block(diff: str) -> str:
    fence = "`" * (1 + max([2, *map(len, re.findall("`+", diff))]))
    return f"{fence}diff\n{wording.printable_lines(diff)}{fence}"


def table(source: tables.Table) -> str:
    rows = [[escape(cell) for cell in row] for row in source.rows]
    body = tabulate(rows, source.headers, "github", disable_numparse=True) if rows else "None."
    return f"## {source.title}\n\n{body}"


def bullets(heading: str, items: list[str]) -> list[str]:
    return [f"## {heading}", "\n".join(f"- {escape(item)}" for item in items)] if items else []


def _finding(finding: Finding, result: Result) -> str:
    said = [wording.statement(finding, result), wording.evidence(finding, result)]
    text = "; ".join([*said, *wording.diagnosis_text(finding.diagnosis)])
    return f"- **{wording.kind_text(finding)}**: {escape(text)}\n  {code(finding.replay)}"


def render(run: Run) -> str:
    parts = ["# lossprobe report", table(tables.verdicts(run))]
    parts += bullets("Fails the gate", wording.failure_lines(run))
    parts += bullets("Could not run or judge", wording.unjudged_lines(run))
    parts += [table(build(run)) for build in tables.DETAILS]
    for result in worst_first(run.results):
        if result.findings:
            parts += [
                f"### {escape(wording.title(result))}: {result.verdict}",
                escape(wording.safe_ranges(result)),
            ]
            parts.append("\n".join(_finding(finding, result) for finding in result.findings))
    for patch, name in {it.fix: it.candidate for it in run.results if it.fix}.items():
        parts += [f"## Patch for {escape(name)}", _block(patch)]
    called = [f"{name}: {line}" for name, lines in tables.calls(run).items() for line in lines]
    parts += bullets("How each candidate was called", called)
    parts += bullets("Skipped", [wording.skipped_text(skipped) for skipped in run.skipped])
    parts += bullets("Environment", [f"{name}: {value}" for name, value in run.environment.items()])
    return "\n\n".join(parts) + "\n"
