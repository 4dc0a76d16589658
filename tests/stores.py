"""Shared by the tests of campaigns: running one on a file that is edited in between."""

import contextlib
import sqlite3
import subprocess
import time

from helpers import cli, command
from lossprobe.campaigns.store import Reader, StoreError

LOSS = """\
import numpy as np
from lossprobe.catalog.builtin.bce_logits import stable
def loss(x, z):
    return {}
"""
TWO_REGIONS = "np.where(((x >= 5) & (x <= 6)) | ((x >= 500) & (x <= 600)), np.nan, stable(x, z))"
ONE_REGION = "np.where((x >= 5) & (x <= 6), np.nan, stable(x, z))"


def fuzz(folder, body, *flags, dtype="float32"):
    """One slice on `body`, or on the file as it is. The store is `folder / "s"`."""
    if body is not None:
        (folder / "l.py").write_text(LOSS.format(body))
    usual = "--points=20000", "--workers=1", "--for=0.01s", "--store=s"
    done = cli("fuzz", "l.py:loss", f"--dtype={dtype}", *usual, *flags, cwd=folder)
    return done, Reader(folder / "s").overview()


def progress(store):
    with contextlib.suppress(StoreError):
        return sum(each.points for each in Reader(store).overview().streams)
    return 0


@contextlib.contextmanager
def campaign(*arguments):
    with subprocess.Popen(command("fuzz", *arguments), stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def give_a_day_of_progress(store):
    """As many samples as a store keeps, at a million points a second, up to now."""
    start, step = time.time() - 86_400, 86_400 / 1024
    rows = [(start + at * step, at * step, int(at * step * 1e6)) for at in range(1, 1025)]
    with contextlib.closing(sqlite3.connect(store / "campaign.sqlite")) as database, database:
        database.execute("DELETE FROM progress")
        database.executemany("INSERT INTO progress VALUES (?, ?, ?)", rows)
