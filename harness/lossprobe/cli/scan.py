"""`scan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lossprobe.cli.common import (
    COULD_NOT_RUN,
    FAILED,
    PASSED,
    complain,
    echo,
    out_option,
    parse_flags,
    with_options,
)
from lossprobe.config.options import GATING, OPTIONS
from lossprobe.errors import LossprobeError

if TYPE_CHECKING:
    from lossprobe.api import Report

_OPTIONS = [
    OPTIONS[name]
    for name in ("dtype", "quantity", "points", "seed", "workers", "timeout", "max_ulp")
]


@click.command()
@click.argument("targets", nargs=-1, metavar="[PATH|PACKAGE]...")
@click.option("--list", "only_list", is_flag=True, help="print the losses found, and run nothing")
@click.option(
    "--exclude", multiple=True, metavar="PATTERN", help="leave out a file, folder or loss"
)
@click.option("--init", is_flag=True, help="write [tool.lossprobe] and a baseline, for `check`")
@click.option("--verbose", is_flag=True, help="every table and finding")
@with_options(*_OPTIONS, *GATING)
@out_option
def scan(
    targets: tuple[str, ...],
    only_list: bool,
    exclude: tuple[str, ...],
    init: bool,
    verbose: bool,
    out: tuple[Path, ...],
    **flags: Any,
) -> int:
    """Find the losses in a folder or an installed package, and check each in float32.

    Checking a loss runs its code, with your rights: scan only what you would run. --list runs
    nothing. The status is 1 if a loss fails, else 2 if one could not be judged or none was found.
    """
    parsed, targets = parse_flags(flags), targets or (".",)
    if only_list:
        return _list(targets, exclude)
    from lossprobe import api
    from lossprobe.cli import output
    from lossprobe.scanning import table
    from lossprobe_reports import scan as text

    output.check_paths(out)
    project = table.project_file() if init else None
    report = api.scanned(targets, exclude, parsed)
    failures = output.write_all(report, out)
    echo((f"{report.details}\n" if verbose else "") + text.render(report.run))
    if failures:
        raise LossprobeError(failures)
    if project:
        kept = {
            name.replace("_", "-"): value
            for name, value in flags.items()
            if value and name != "workers"
        }
        return _init(project, report, kept, parsed)
    return _conclude(report)


def _list(targets: tuple[str, ...], exclude: tuple[str, ...]) -> int:
    from lossprobe.scanning.discover import discover
    from lossprobe_reports import wording

    found = discover(targets, exclude)
    for loss in found.losses:
        click.echo(wording.printable(f"{loss.spec}  {loss.place}"))
    for skipped in found.unread:
        complain(wording.skipped_text(skipped))
    return COULD_NOT_RUN if found.unread else PASSED


def _conclude(report: Report) -> int:

    from lossprobe_reports import commands
    from lossprobe_reports import scan as text
    from lossprobe_reports.wording import printable

    run = report.run
    failing = {result.candidate for result in run.results if result.failures}
    failed = [name for name in text.worst_results(run) if name in failing]
    unjudged = {skipped.candidate for skipped in run.unjudged} - {*failed}
    word = "FAILED" if failed else "NOT ALL JUDGED" if unjudged else "PASSED"
    click.echo(
        f"\n{word}: {len(failed)} of {len(run.places)} fail"
        + f"; {len(unjudged)} not judged" * bool(unjudged)
    )
    if failed:
        finding = next(it for result, it in report.failures if result.candidate == failed[0])
        click.echo(printable(f"Next: {commands.fix(finding)}"))
    return FAILED if failed else COULD_NOT_RUN if unjudged else PASSED


def _init(project: Path, report: Report, flags: dict[str, Any], parsed: dict[str, Any]) -> int:
    """The baseline is measured as `check` will measure, and so with more effort than the scan."""
    from lossprobe import api
    from lossprobe.config import files, pyproject
    from lossprobe.gate.baselines import Baseline
    from lossprobe.scanning import table

    unjudged = {skipped.candidate for skipped in report.run.unjudged}
    jobs = [job for job in report.jobs if job.candidate.name not in unjudged]
    if not jobs:
        raise LossprobeError("--init wrote nothing: no loss could be judged")
    content = table.with_table(project, jobs, flags)
    config = pyproject.parse(content.decode("utf-8-sig"), project)
    assert config.baseline is not None
    listed = [api.job_for(*entry) for entry in config.select((), parsed)]
    accepted = api.update_baseline(listed, Baseline(config.baseline, may_be_new=True), True)
    files.write_bytes(project, content)
    click.echo(
        f"\nWrote {len(jobs)} of them to {project}, and {accepted.gate.accepted} known findings to "
        f"{config.baseline}. `lossprobe check` now fails on anything new."
    )
    return COULD_NOT_RUN if unjudged else PASSED
