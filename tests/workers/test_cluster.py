"""Runs on Dask give what local runs give."""

import shutil
import subprocess
import threading

import numpy as np
import pytest

import lossprobe
from clusters import dask, worker
from helpers import accuracy, cli, command, loss, strict_json, wait_for


@pytest.mark.slow
def test_results_equal_the_local_runs_with_a_worker_killed_midway(cluster):
    address, client, first = cluster
    options = {"dtype": "float32", "labels": 1, "logits": "1e-20:1e20", "exhaustive": True}

    def kill_once_it_sweeps():
        wait_for(
            lambda: client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 14
        )
        first.kill()

    killer = threading.Thread(target=kill_once_it_sweeps)
    killer.start()
    remote = lossprobe.check(
        loss("styles.py:gradient_alone"), returns="grad", scheduler=address, **options
    )
    assert first.poll() is not None
    killer.join()
    local = lossprobe.check(loss("styles.py:gradient_alone"), returns="grad", **options)
    assert accuracy(remote.results) == accuracy(local.results)


@pytest.mark.slow
def test_a_loss_and_its_example_are_judged_as_on_local_workers(cluster, tmp_path):
    np.savez(tmp_path / "call.npz", np.float32([1.5, -0.75]), np.float32([0.5, -1.5]))
    options = {"example": tmp_path / "call.npz", "points": 2000}
    there, here = (
        lossprobe.compare(loss("others.py:log_cosh"), **options, **where).results
        for where in ({"scheduler": cluster[0]}, {})
    )
    assert (accuracy(there), there[0].verdict) == (accuracy(here), "broken")


@pytest.mark.slow
def test_files_are_shipped_a_crash_is_contained_and_unlike_workers_are_refused(cluster, tmp_path):
    address, client, _ = cluster
    workers = client.nthreads()
    (tmp_path / "project").mkdir()
    for name in ("unruly.py", "plain.py"):  # by a relative path, which means nothing to a worker
        shutil.copy(loss(name), tmp_path / "project")
    flags = ["--dtype=float32", "--labels=1", "--points=20000", "--scheduler", address]
    done = cli(
        "fuzz", "unruly.py:vanishes", *flags, "--store=s", "--for=1s", cwd=tmp_path / "project"
    )
    assert (done.returncode, "broken: a crash" in done.stdout) == (1, True), done.stderr
    assert client.nthreads() == workers

    (tmp_path / "other" / "numpy-0.1.dist-info").mkdir(parents=True)
    (tmp_path / "other" / "numpy-0.1.dist-info" / "METADATA").write_text(
        "Name: numpy\nVersion: 99.0\n"
    )
    with worker(tmp_path, {"PYTHONPATH": str(tmp_path / "other")}):
        client.wait_for_workers(3, timeout=60)
        done = cli("check", "stable", *flags)
    assert (done.returncode, "workers differ in numpy" in done.stderr) == (2, True), done.stderr


def test_a_cluster_that_starts_with_no_workers(tmp_path):
    with dask(tmp_path, "scheduler", "--port=0"):
        wait_for(lambda: (file := tmp_path / "scheduler.json").is_file() and file.read_text())
        address = strict_json(tmp_path / "scheduler.json")["address"]
        arguments = command(
            "check", "stable", "--dtype=float32", "--points=500", "--scheduler", address
        )
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            assert "waiting for" in process.stderr.readline()
            with worker(tmp_path):
                assert process.wait(90) == 0
