"""`compare`, `check`, `explain` and `fix`."""

from pathlib import Path
from typing import Any

import click

from lossprobe.cli.common import (
    COULD_NOT_RUN,
    FAILED,
    PASSED,
    baseline_option,
    complain,
    echo,
    out_option,
    parse_flags,
    verbose_option,
    with_options,
)
from lossprobe.config.options import CALLING, GATING, MEASURING
from lossprobe.errors import LossprobeError


@click.command()
@click.argument("candidates", nargs=-1)
@with_options(*MEASURING, *CALLING)
@out_option
@verbose_option
def compare(candidates: tuple[str, ...], out: tuple[Path, ...], verbose: bool, **flags: Any) -> int:
    """Print ULP, overflow and speed tables; the built-ins by default.

    A candidate is a name from `lossprobe list`, file.py:name, notebook.ipynb:name or module:name.
    """
    parsed = parse_flags(flags)
    from lossprobe import api
    from lossprobe.cli import output
    from lossprobe_reports import comparison

    output.check_paths(out)
    report = api.measure(
        [api.job_for(candidate, parsed) for candidate in candidates or api.built_ins(parsed)]
    )
    output.show(report, out, verbose, comparison.render)
    return COULD_NOT_RUN if report.run.unjudged else PASSED


@click.command()
@click.argument("candidates", nargs=-1)
@with_options(*MEASURING, *CALLING, *GATING)
@baseline_option
@click.option(
    "--update-baseline", is_flag=True, help="accept what is found now, and write the baseline"
)
@out_option
@verbose_option
def check(
    candidates: tuple[str, ...],
    baseline: Path | None,
    update_baseline: bool,
    out: tuple[Path, ...],
    verbose: bool,
    **flags: Any,
) -> int:
    """Measure as `compare` does, as a gate; [tool.lossprobe] by default."""
    parsed = parse_flags(flags)
    from lossprobe import api
    from lossprobe.cli import output, projects

    project = projects.assemble(candidates, parsed, baseline, out, update_baseline)
    if not update_baseline:
        report = api.measure(project.jobs, project.baseline, project.whole)
    elif project.baseline is None:
        raise LossprobeError("--update-baseline needs --baseline FILE, and goes with no --at")
    else:
        report = api.update_baseline(project.jobs, project.baseline, project.whole)
    output.show(report, project.out, verbose)
    return output.conclude(report, project.baseline)


@click.command()
@click.argument("candidate")
@with_options(*MEASURING, *CALLING)
@out_option
def explain(candidate: str, out: tuple[Path, ...], **flags: Any) -> int:
    """Name the failing operation and its line, and print a verified patch.

    Without --at, it explains the worst finding.
    """
    parsed = parse_flags(flags)
    from lossprobe.cli import projects
    from lossprobe.config import files
    from lossprobe.run import explanation
    from lossprobe.run.pools import open_pool
    from lossprobe_reports import wording

    job = projects.assemble((candidate,), parsed, None, out, gated=False).jobs[0]
    with open_pool([job], searches=True) as pool:
        run, explained = explanation.explain(pool, job)
    echo(str(explained))
    for path in out:
        files.write_report(run, path)
    for line in wording.unjudged_lines(run):
        complain(line)
    return COULD_NOT_RUN if run.unjudged else PASSED


@click.command()
@click.argument("candidate")
@click.option("--write", is_flag=True, help="apply the patch")
@with_options(*MEASURING, *CALLING, *GATING)
@out_option
def fix(candidate: str, write: bool, out: tuple[Path, ...], **flags: Any) -> int:
    """Print a verified diff of the candidate's own source.

    The status is 1 if nothing is mended, or if the patched code still fails the gate.
    """
    parsed = parse_flags(flags)
    from lossprobe import api
    from lossprobe.cli import projects
    from lossprobe.config import files
    from lossprobe_reports import wording

    patch = api.patch_for(projects.assemble((candidate,), parsed, None, out, gated=False).jobs[0])
    click.echo(str(patch), nl=False)
    for path in out:
        files.write_report(patch.before, path)
    if write and patch.diff:
        files.write_patch(patch)
        click.echo(f"\nWritten to {wording.printable(', '.join(patch.files))}.")
    run = patch.after or patch.before
    for line in wording.unjudged_lines(run):
        complain(line)
    if run.failed or (patch.remaining and not patch.diff):
        return FAILED
    return COULD_NOT_RUN if run.unjudged else PASSED
