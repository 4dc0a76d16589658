"""`compare` and `check`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lossprobe.cli.common import (
    COULD_NOT_RUN,
    FAILED,
    PASSED,
    complain,
    out_option,
    parse_flags,
    with_options,
)
from lossprobe.errors import LossprobeError
from lossprobe.options import CALLING, GATING, MEASURING

if TYPE_CHECKING:
    from lossprobe.api import Report
    from lossprobe.pipeline.job import Job


@click.command()
@click.argument("candidates", nargs=-1)
@with_options(*MEASURING, *CALLING)
@out_option
def compare(candidates: tuple[str, ...], out: tuple[Path, ...], **flags: Any) -> int:
    """Print ULP, overflow and speed tables; the built-ins by default.

    A candidate is a name from `lossprobe list`, file.py:name, notebook.ipynb:name or module:name.
    """
    parsed = parse_flags(flags)
    from lossprobe import api

    report = _run(api.jobs_for(candidates or api.built_ins(parsed), parsed), out)
    return COULD_NOT_RUN if report.run.errors else PASSED


@click.command()
@click.argument("candidates", nargs=-1)
@with_options(*MEASURING, *CALLING, *GATING)
@out_option
def check(candidates: tuple[str, ...], out: tuple[Path, ...], **flags: Any) -> int:
    """Measure as `compare` does, and fail if a candidate is not accurate."""
    parsed = parse_flags(flags)
    if not candidates:
        raise LossprobeError("name a candidate, as in `lossprobe check losses.py:my_loss`")
    from lossprobe import api

    report = _run(api.jobs_for(candidates, parsed), out)
    if report.run.errors:
        return COULD_NOT_RUN
    failed = {id(result) for result, _ in report.failures}
    skipped = f", {len(report.run.skipped)} skipped" if report.run.skipped else ""
    click.echo(
        f"\n{'FAILED' if failed else 'PASSED'}: {len(failed)} of {len(report.results)} results fail the gate{skipped}"
    )
    return FAILED if failed else PASSED


def _run(jobs: Sequence["Job"], out: tuple[Path, ...]) -> "Report":
    from lossprobe import api, files
    from lossprobe_reports.wording import omission_text

    for path in out:
        files.check_report_path(path)
    report = api.measure(jobs)
    try:
        for path in out if report.results else ():  # never replace a good report with an empty one
            report.write(path)
    finally:
        click.echo(str(report), nl=False)
    for reason, omission in {each.reason: each for each in report.run.errors}.items():
        alone = sum(each.reason == reason for each in report.run.errors) == 1
        complain(omission_text(omission) if alone else reason)
    return report
