"""`fuzz` and `serve`."""

import contextlib
import time
from pathlib import Path
from typing import Any

import click

from lossprobe.cli.common import (
    PASSED,
    baseline_option,
    out_option,
    parse_flags,
    verbose_option,
    with_options,
)
from lossprobe.config import values
from lossprobe.config.options import CALLING, GATING, MEASURING
from lossprobe.errors import LossprobeError

_ONE_OFF = ("inputs", "at", "layout", "batch")
store_option = click.option(
    "--store",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="the campaign's folder",
)


@click.command()
@click.argument("candidates", nargs=-1)
@store_option
@click.option(
    "--for", "duration", default="10m", metavar="TIME", help="such as 90s, 10m (the default) or 8h"
)
@with_options(*(option for option in MEASURING if option.name not in _ONE_OFF), *CALLING, *GATING)
@baseline_option
@out_option
@verbose_option
def fuzz(
    candidates: tuple[str, ...],
    store: Path,
    duration: str,
    baseline: Path | None,
    out: tuple[Path, ...],
    verbose: bool,
    **flags: Any,
) -> int:
    """Keep searching and sweeping; the same command resumes it."""
    parsed = parse_flags(flags)
    try:
        seconds = values.duration(duration)
    except ValueError as error:
        raise LossprobeError(f"--for {error}") from None
    from lossprobe import api
    from lossprobe.campaigns.campaign import run_campaign
    from lossprobe.campaigns.writer import Writer
    from lossprobe.cli import output, projects
    from lossprobe.run.pools import open_pool
    from lossprobe.run.runner import progress_bar

    project = projects.assemble(candidates, parsed, baseline, out)
    jobs, start = list(dict.fromkeys(project.jobs)), time.monotonic()
    if any(job.settings.inputs or job.settings.at for job in jobs):
        raise LossprobeError("a campaign makes its own inputs; `inputs` and `at` are for `check`")
    with (
        contextlib.closing(Writer(store)) as writer,
        writer.session(seconds),
        open_pool(jobs) as pool,
        progress_bar(seconds) as bar,
    ):
        run, settings = run_campaign(
            writer,
            pool,
            jobs,
            seconds,
            project.baseline,
            lambda: bar.update(min(time.monotonic() - start, seconds) - bar.n),
        )
    report = api.judged(run, settings, jobs, project.baseline, project.whole)
    output.show(report, project.out, verbose)
    return output.conclude(report, project.baseline)


@click.command()
@store_option
@click.option(
    "--port",
    default=8765,
    type=click.IntRange(0, 65535),
    metavar="N",
    help="8765 by default; 0 takes a free one",
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="NAME",
    help="the address to listen on; loopback by default",
)
def serve(store: Path, port: int, host: str) -> int:
    """Show a store in the browser, live and read-only."""
    from waitress.server import create_server

    from lossprobe.campaigns.dashboard import create_app
    from lossprobe.campaigns.store import NoStore, Reader

    with contextlib.suppress(NoStore):  # the page waits for it
        Reader(store).run()
    try:
        server = create_server(create_app(store, host), host=host, port=port)
    except (OSError, ValueError) as error:
        raise LossprobeError(f"cannot listen on {host}:{port}: {error}") from error
    click.echo(f"Serving http://{host}:{getattr(server, 'effective_port', port)}/ until Ctrl-C")
    server.run()
    return PASSED
