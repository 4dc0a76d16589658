"""What the subcommands share: options from the table, and exit statuses."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lossprobe.config import options

PASSED, FAILED, COULD_NOT_RUN = 0, 1, 2

Command = Callable[..., Any]


def with_options(*table: options.Option) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for function in reversed(table):
            form: dict[str, Any] = {"metavar": function.metavar, "multiple": function.repeatable}
            form = form if function.metavar else {"is_flag": True}
            command = click.option(f"--{function.name}", help=function.help, **form)(command)
        return command

    return decorate


out_option = click.option(
    "--out",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="write a report, by extension: .json, .html, .md, .csv, .xml (JUnit), .sarif, .py (tests)",
)


baseline_option = click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="accept the findings in this file",
)


verbose_option = click.option("--verbose", "-v", is_flag=True, help="print every table and finding")


def parse_flags(flags: dict[str, Any]) -> dict[str, Any]:
    given = {name.replace("_", "-"): value for name, value in flags.items()}
    return options.parse({name: value for name, value in given.items() if value not in ((), False)})


def echo(text: str) -> None:
    """With its verdicts in colour on a terminal, unless NO_COLOR is set; FORCE_COLOR needs none."""
    from lossprobe_reports.colours import painted

    on_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    coloured = not os.environ.get("NO_COLOR") and (on_terminal or os.environ.get("FORCE_COLOR"))
    click.echo(painted(text) if coloured else text, nl=False, color=bool(coloured))


def complain(message: str) -> None:
    from lossprobe_reports.wording import printable

    click.echo("lossprobe: " + "\n".join(map(printable, message.split("\n"))), err=True)
