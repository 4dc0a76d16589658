"""Sixty losses, as a scan meets them: no fault passes, and no sound one fails."""

import pytest

import lossprobe
from helpers import TESTS
from lossprobe_reports.scan import worst_results


@pytest.mark.parametrize(
    ("library", "count"), [("numpy", 16), ("torch", 28), ("jax", 8), ("tensorflow", 8)]
)
def test_each_gets_its_verdict(library, count):
    run = lossprobe.scan(TESTS / "cases" / "planted" / f"{library}_style.py", points=1000).run
    verdicts = {name: result.verdict for name, result in worst_results(run).items()}
    assert len(verdicts) == count, run.errors
    for name, verdict in verdicts.items():
        sound = "sound" in name.rpartition(":")[2].lower()
        assert verdict in (("accurate", "lossy") if sound else ("wrong", "broken")), name
