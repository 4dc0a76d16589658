"""`report`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from lossprobe.cli.common import PASSED, complain, echo, out_option, verbose_option
from lossprobe.errors import LossprobeError

if TYPE_CHECKING:
    from lossprobe_reports.model import Run


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@click.option(
    "--against",
    type=click.Path(path_type=Path),
    metavar="OLDER",
    help="show what got better or worse since this result",
)
@out_option
@verbose_option
def report(source: Path, against: Path | None, out: tuple[Path, ...], verbose: bool) -> int:
    """Render a result JSON file or a campaign's store."""
    from lossprobe.config import files
    from lossprobe_reports import changes, comparison, markdown, terminal, wording

    run = _read(source)
    if against is None:
        for path in out:
            files.write_report(run, path)
        if verbose or not out:
            echo(terminal.render(run) if verbose else comparison.or_summary(run))
        for line in wording.unjudged_lines(run):
            complain(line)
        return PASSED
    if any(path.suffix.lower() != ".md" for path in out):
        raise LossprobeError("with --against, --out writes .md")
    table = changes.changes(_read(against), run)
    for path in out:
        files.write_text(path, markdown.table(table) + "\n")
    click.echo(terminal.table_text(table))
    return PASSED


def _read(source: Path) -> Run:
    from lossprobe.campaigns.store import Reader
    from lossprobe.config import files

    return Reader(source).run() if source.is_dir() else files.read_run(source)
