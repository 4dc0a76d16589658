"""A real Dask scheduler and worker processes, all on loopback."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from helpers import wait_for


@contextlib.contextmanager
def dask(folder, *arguments, env=None):
    common = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        f"--scheduler-file={folder}/scheduler.json",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "dask", *arguments, *common],
        cwd=folder,
        env={**os.environ, **(env or {})},
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def worker(folder, env=None):
    return dask(folder, "worker", "--nthreads=1", "--no-nanny", env=env)


@pytest.fixture
def cluster(tmp_path):
    from distributed import Client

    with dask(tmp_path, "scheduler", "--port=0"), worker(tmp_path) as first, worker(tmp_path):
        wait_for(
            lambda: (
                (tmp_path / "scheduler.json").is_file()
                and (tmp_path / "scheduler.json").read_text()
            )
        )
        address = json.loads((tmp_path / "scheduler.json").read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, client, first
