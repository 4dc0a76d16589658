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


def test_a_float16_sum_that_overflows_in_jax_is_a_hazard_until_float16_is_named():
    spec = f"{TESTS / 'cases' / 'planted' / 'jax_style.py'}:l2_norm_sound_loss"
    unnamed, named = (
        lossprobe.check(spec, quantity="value", points=2000, **options).results[0]
        for options in ({}, {"dtype": "float16"})
    )
    assert (unnamed.dtype, named.verdict) == ("float16", "broken")
    assert unnamed.verdict in ("accurate", "lossy")


def test_a_bfloat16_mean_in_tensorflow_is_judged():
    spec = f"{TESTS / 'cases' / 'planted' / 'tensorflow_style.py'}:bpr_sound_loss"
    report = lossprobe.check(spec, dtype="bfloat16", points=300)
    assert report.passed
    assert [result.quantity for result in report.results] == ["value", "grad"]
