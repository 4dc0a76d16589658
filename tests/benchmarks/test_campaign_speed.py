"""The same sweep through `check`, a campaign, and a Dask cluster on loopback."""

import time

import pytest
from stopwatch import best, lossprobe

from helpers import case_for
from lossprobe.measure.sweep import Sweep
from lossprobe.workers.cluster import ClusterPool

SWEEP = ("tf-formula", "--dtype=float32", "--labels=0,1", "--exhaustive")


def test_a_campaign(seconds, note, tmp_path):
    ours = seconds(lambda: lossprobe("fuzz", *SWEEP, "--store", tmp_path), 1, warm=False)
    share = best(lambda: lossprobe("check", *SWEEP), 1) / ours
    note(f"{share:.0%} of check's points a second (90%)")
    assert share >= 0.9


@pytest.mark.parametrize("command", ["check", "fuzz"])
def test_dask(command, cluster, seconds, note, tmp_path):
    store = ["--store", tmp_path / "store"] * (command == "fuzz")
    ours = seconds(
        lambda: lossprobe(command, *SWEEP, *store, "--scheduler", cluster[0]), 1, warm=False
    )
    share = best(lambda: lossprobe("check", *SWEEP), 1) / ours
    note(f"{share:.0%} of a local check's points a second (80%)")
    assert share >= 0.8


def test_what_a_task_costs_the_scheduler_and_the_client(cluster, seconds, note):
    address, client, _ = cluster
    tasks = [Sweep(case_for(lambda x, z: x), (1.0,), 0x3F800000, 1)] * 500
    with ClusterPool(address, [], []) as pool:
        list(pool.map(tasks[:8]))
        before = client.run_on_scheduler(lambda: time.process_time()), time.process_time()
        seconds(lambda: list(pool.map(tasks)), 1, warm=False)
        after = client.run_on_scheduler(lambda: time.process_time()), time.process_time()
    scheduler, ours = (
        1000 * (end - start) / len(tasks) for start, end in zip(before, after, strict=True)
    )
    note(f"{scheduler:.1f} ms of the scheduler's CPU and {ours:.1f} ms of the client's")
