"""Verdicts follow harm: what is material, where it lies, and what the gate does about it."""

import math

import numpy as np
import pytest

import lossprobe
from helpers import assert_replays, cli, finding, floats, kinds, loss, only
from lossprobe_reports import tables

QUICK = {"dtype": "float32", "points": 50_000}


def test_findings_sort_by_verdict_then_onset():
    result = only(lossprobe.compare("naive", labels="0,1", **QUICK))
    order = [(each.kind, round(float.fromhex(each.onset), 1)) for each in result.findings[:5]]
    assert order[:4] == [("nan", 16.6), ("overflow", 16.6), ("nan", -88.7), ("overflow", -88.7)]
    # 1 - s is off by up to 1.5 * 2^-24, which is 0.1% of the loss x once e^x / x passes 11,000.
    assert order[4][0] == "wrong-value"
    assert 11.7 < order[4][1] < 12.5


def test_a_nan_beyond_the_working_range_is_a_hazard_until_it_is_asked_for():
    spec = loss("meanings.py:nan_far_out")
    report = lossprobe.check(spec, **QUICK)
    result = only(report)
    assert (report.passed, result.verdict) == (True, "accurate")
    assert {each.reach for each in result.findings} == {"extreme"}
    assert abs(float.fromhex(finding(result, "nan").onset)) == pytest.approx(5000)
    assert tables.verdicts(report.run).rows[0][-1] == "nan (hazard)"
    assert any("5000.0005 to max (hazard)" in row for row in tables.overflows(report.run).rows)
    assert not lossprobe.check(spec, strict=True, **QUICK).passed
    assert only(lossprobe.check(spec, logits="0:6000", **QUICK)).verdict == "broken"
    assert_replays(finding(result, "nan"))


def test_the_working_range_includes_its_end():
    def spoiled_from(edge):
        return lambda x: np.where(x >= edge, np.nan, np.logaddexp(0, x))

    assert not lossprobe.check(spoiled_from(1024), **QUICK).passed
    assert lossprobe.check(spoiled_from(1024.001), **QUICK).passed


def test_a_row_is_extreme_by_its_size_and_a_masked_one_is_a_hazard():
    def shifted_only_a_little(logits, labels):
        x = logits.astype(float) - np.clip(logits.max(axis=1, keepdims=True), -5000, 5000)
        return -(labels * (x - np.log(np.exp(x).sum(axis=1, keepdims=True)))).sum(axis=1)

    result = only(lossprobe.check(shifted_only_a_little, **QUICK))
    assert result.verdict == "lossy"
    assert {each.kind for each in result.findings if each.is_hazard} >= {"nan", "infinite-input"}
    assert float.fromhex(finding(result, "nan").onset) > 5000


@pytest.mark.slow
def test_a_float16_sum_that_overflows_is_a_hazard_until_float16_is_named():
    spec = loss("plain.py:mean_in_its_own_dtype")
    half = lossprobe.check(spec, points=40_000).results[0]
    assert (half.dtype, half.verdict, finding(half, "overflow").is_hazard) == (
        "float16",
        "accurate",
        True,
    )
    assert only(lossprobe.check(spec, dtype="float16", points=40_000)).verdict == "broken"


def test_a_guard_on_probabilities_is_lossy_and_a_nan_past_it_is_broken():
    half, single = lossprobe.check(
        loss("meanings.py:clipped_probabilities"), dtype="float16,float32", points=50_000
    ).results
    assert (single.verdict, kinds(single)) == ("lossy", {"clipped", "capped"})
    assert (half.verdict, floats(finding(half, "nan").witness.inputs)) == ("broken", (1, 1))
    assert math.isinf(float(finding(single, "capped").witness.exact))


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 0),
        (["--fail-on=lossy"], 1),
        (["--max-ulp=10"], 1),
        (["--max-ulp=10", "--fail-on=wrong"], 0),
    ],
)
def test_a_lossy_result_fails_only_once_the_user_asks(flags, status):
    done = cli("check", "tf-formula", "--dtype=float32", "--points=5000", *flags)
    assert (done.returncode, "lossy" in done.stdout) == (status, True)
