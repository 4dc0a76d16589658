"""Prints a report and the gate's decision, and writes the files asked for."""

from pathlib import Path

import click

from lossprobe.api import Report
from lossprobe.cli.common import COULD_NOT_RUN, FAILED, PASSED, complain
from lossprobe.config import files
from lossprobe.errors import LossprobeError
from lossprobe.gate.baselines import Baseline
from lossprobe_reports import wording
from lossprobe_reports.terminal import wrap


def check_paths(out: tuple[Path, ...]) -> None:
    for path in out:
        files.check_report_path(path)


def show(report: Report, out: tuple[Path, ...]) -> None:
    """Writes every file, even if one fails or nothing ran: an old report must not stand."""
    failures = []
    for path in out:
        try:
            report.write(path)
        except LossprobeError as error:
            failures.append(str(error))
    click.echo(str(report), nl=False)
    for line in wording.unjudged_lines(report.run):
        complain(line)
    if failures:
        raise LossprobeError("\n".join(failures))


def conclude(report: Report, baseline: Baseline | None) -> int:
    if report.is_inconclusive:
        return COULD_NOT_RUN
    if baseline:
        sections = {
            f"Beyond the baseline {baseline.path}": wording.failure_lines(report.run),
            "Gone since the baseline; --update-baseline tightens it": report.gate.gone,
            "Not gated until --update-baseline: version 1 of a baseline did not record these": [
                *dict.fromkeys(report.gate.unpinned)
            ],
        }
        for title, lines in sections.items():
            if lines:
                click.echo("\n".join(["", wrap(title, 0), *map(wrap, lines)]))
    counts = {
        "accepted by the baseline": report.gate.accepted,
        "no longer measured": len(report.run.lapses),
        "not judged": len(report.run.unjudged),
        "with a hazard": sum(
            any(finding.is_hazard for finding in one.findings) for one in report.results
        ),
        "skipped": len(report.run.skipped),
    }
    extras = "".join(f"; {count} {what}" for what, count in counts.items() if count)
    failed = sum(bool(result.failures) for result in report.results)
    word = "PASSED" if report.passed else "FAILED"
    click.echo(f"\n{word}: {failed} of {len(report.results)} results fail the gate{extras}")
    return PASSED if report.passed else FAILED
