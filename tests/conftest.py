import contextlib
import os

import pytest
from hypothesis import settings

from lossprobe import api, testing
from lossprobe.catalog.candidates import is_built_in

pytest.register_assert_rewrite("helpers", "browsing")
pytest_plugins = ["clusters"]
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """One core for each xdist process, so that a run starts one worker unless it asks for more."""
    name = getattr(config, "workerinput", {}).get("workerid")
    if name and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[int(name.removeprefix("gw")) % len(cores)]])


@pytest.fixture(autouse=True)
def _built_ins_share_workers(monkeypatch):
    """From test to test, as they do within a run. Starting one takes longer than most tests."""
    fresh = api.open_pool

    def open_pool(jobs, **options):
        shares = all(is_built_in(job.candidate.name) and not job.settings.scheduler for job in jobs)
        return (
            contextlib.nullcontext(testing._shared_pool(jobs[0]))
            if shares
            else fresh(jobs, **options)
        )

    monkeypatch.setattr(api, "open_pool", open_pool)
