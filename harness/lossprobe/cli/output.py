"""Prints a report and the gate's decision, and writes the files asked for."""

from collections.abc import Callable
from pathlib import Path

import click

from lossprobe.api import SHOW_PATCHES, Report
from lossprobe.cli.common import COULD_NOT_RUN, FAILED, PASSED, complain, echo
from lossprobe.config import files
from lossprobe.errors import LossprobeError
from lossprobe.gate.baselines import Baseline
from lossprobe_reports import summary, wording
from lossprobe_reports.model import Run
from lossprobe_reports.numbers import counted
from lossprobe_reports.terminal import wrap


def check_paths(out: tuple[Path, ...]) -> None:
    for path in out:
        files.check_report_path(path)


def write_all(report: Report, out: tuple[Path, ...]) -> str:
    """Even if one fails or nothing ran: an old report must not stand. Returns what failed."""
    failures = []
    # Pages first: they seek the patches, which the other formats then hold too.
    for path in sorted(out, key=lambda path: path.suffix.lower() not in SHOW_PATCHES):
        try:
            report.write(path)
        except LossprobeError as error:
            failures.append(str(error))
    return "\n".join(failures)


def show(
    report: Report,
    out: tuple[Path, ...],
    verbose: bool = False,
    short: Callable[[Run], str] = summary.render,
) -> None:
    failures = write_all(report, out)
    echo(report.details if verbose else short(report.run))
    for line in wording.unjudged_lines(report.run):
        complain(line)
    if failures:
        raise LossprobeError(failures)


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
        "with a hazard": sum(bool(result.hazards) for result in report.results),
        "skipped": len(report.run.skipped),
    }
    extras = "".join(f"; {count} {what}" for what, count in counts.items() if count)
    failed = sum(bool(result.failures) for result in report.results)
    word = "PASSED" if report.passed else "FAILED"
    share = f"{failed} of {counted(len(report.results), 'result')}"
    verb = "fails" if 1 in (failed, len(report.results)) else "fail"
    echo(f"\n{word}: {share} {verb} the gate{extras}\n")
    return PASSED if report.passed else FAILED
