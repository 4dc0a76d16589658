"""The `lossprobe` command. Each subcommand imports what it needs when it runs."""

import contextlib
import os
import signal
import sys

import click

from lossprobe.cli import campaigns, catalog, checks, reports, scan
from lossprobe.cli.common import COULD_NOT_RUN, complain
from lossprobe.errors import InternalError, LossprobeError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="lossprobe")
def lossprobe() -> None:
    """Find where a loss function loses digits, overflows or goes wrong.

    Exit status: 0 passed or compared, 1 the gate failed, 2 could not run or could not judge.
    """


for command in (
    checks.compare,
    checks.check,
    checks.explain,
    checks.fix,
    scan.scan,
    campaigns.fuzz,
    campaigns.serve,
    reports.report,
    catalog.list_,
):
    lossprobe.add_command(command)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that workers and scratch files go too
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here needs its threads
    status, message = COULD_NOT_RUN, None
    try:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        status = lossprobe(prog_name="lossprobe", standalone_mode=False)
    except click.ClickException as error:
        error.show()
    except LossprobeError as error:
        message = str(error)
    except click.Abort:
        status, message = 128 + signal.SIGINT, "interrupted"
    except SystemExit:  # click's answer to a closed pipe, whose 1 would read as a failed gate
        message = "cannot write the output: the pipe was closed"
    except OSError as error:
        message = ": ".join(map(str, filter(None, [error.filename, error.strerror or error])))
    except Exception as error:
        message = str(InternalError.of(error))
    if message is not None:
        with contextlib.suppress(OSError):
            complain(message)
        # Or Python would try the unwritten output again as it exits, and change the status.
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.exit(status)
