"""Prints a report and the gate's decision, and writes the files asked for."""

from pathlib import Path

import click

from lossprobe import files
from lossprobe.api import Report
from lossprobe.cli.common import COULD_NOT_RUN, FAILED, PASSED, complain
from lossprobe.gating.baselines import Baseline
from lossprobe_reports import wording
from lossprobe_reports.terminal import wrap


def check_paths(out: tuple[Path, ...]) -> None:
    for path in out:
        files.check_report_path(path)


def show(report: Report, out: tuple[Path, ...]) -> None:
    try:
        for path in out if report.results else ():  # never replace a good report with an empty one
            report.write(path)
    finally:
        click.echo(str(report), nl=False)
    reasons = [each.reason for each in report.run.errors]
    for reason, omission in zip(reasons, report.run.errors, strict=True):
        if reasons.count(reason) == 1:
            complain(wording.omission_text(omission))
    for reason in dict.fromkeys(each for each in reasons if reasons.count(each) > 1):
        complain(reason)


def conclude(report: Report, baseline: Baseline | None) -> int:
    if report.run.errors:
        return COULD_NOT_RUN
    failed = [each for each in report.results if each.failures]
    if baseline:
        sections = {
            f"Beyond the baseline {baseline.path}": [
                *(
                    f"{wording.title(each)}: {reason}"
                    for each in failed
                    for reason in each.failures
                ),
                *report.gate.lapses,
            ],
            "Gone since the baseline; --update-baseline tightens it": report.gate.gone,
        }
        for title, lines in sections.items():
            if lines:
                click.echo("\n".join(["", wrap(title, 0), *map(wrap, lines)]))
    counts = {
        "accepted by the baseline": report.gate.accepted,
        "no longer measured": len(report.gate.lapses),
        "skipped": len(report.run.skipped),
    }
    extras = "".join(f"; {count} {what}" for what, count in counts.items() if count)
    word = "PASSED" if report.passed else "FAILED"
    click.echo(f"\n{word}: {len(failed)} of {len(report.results)} results fail the gate{extras}")
    return PASSED if report.passed else FAILED
