"""The `lossprobe` command. Each subcommand imports what it needs when it runs."""

import os
import signal
import sys

import click

from lossprobe.cli import campaigns, listing, measuring, reporting
from lossprobe.cli.common import COULD_NOT_RUN, complain
from lossprobe.errors import LossprobeError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="lossprobe")
def lossprobe() -> None:
    """Find where a loss function loses digits, overflows or goes wrong.

    Exit status: 0 passed or compared, 1 the gate failed, 2 could not run.
    """


for command in (
    measuring.compare,
    measuring.check,
    measuring.explain,
    campaigns.fuzz,
    campaigns.serve,
    reporting.report,
    listing.list_,
):
    lossprobe.add_command(command)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workers are ended too
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here needs its threads
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = lossprobe(prog_name="lossprobe", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = COULD_NOT_RUN
    except LossprobeError as error:
        complain(str(error))
        status = COULD_NOT_RUN
    except click.Abort:
        complain("interrupted")
        status = 128 + signal.SIGINT
    sys.exit(status)
