"""Whole runs, against figures worked out without the engine."""

import math
from collections import Counter

import mpmath
import numpy as np
import pytest

import lossprobe
from helpers import accuracy, assert_replays, finding, floats, kinds, loss, only
from lossprobe.catalog.builtin import bce_logits
from lossprobe.catalog.functions import FUNCTIONS
from lossprobe.scoring.floats import step
from lossprobe_references.formats import FLOAT32, FORMATS


def plain_float16_loop(candidate, label):
    """The contract's definitions, written out again for finite inputs."""
    mp = mpmath.mp.clone()
    mp.prec = 160
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    x, z = x[np.isfinite(x)], float(np.float16(label))
    with np.errstate(all="ignore"):
        outputs = candidate(x.copy(), np.full_like(x, z))

    def ulp(value):
        return mp.ldexp(1, min(max(mp.frexp(value)[1] - 1, -14), 15) - 10)

    counts, worst = Counter(), 0
    for logit, got in zip(x.tolist(), outputs.tolist(), strict=True):
        if not math.isfinite(got):
            counts["nan" if math.isnan(got) else "overflow"] += 1
            continue
        exact = mp.log1p(mp.exp(-abs(logit))) + (1 - z if logit > 0 else z) * mp.mpf(abs(logit))
        miss = abs(got - exact)
        if got == 0 and 2**-24 <= exact < 2**-14:
            counts["flush-to-zero"] += 1
            continue
        worst = max(worst, miss / ulp(exact))
        rounding = abs(logit * (1 / (1 + mp.exp(-logit)) - z)) / 2**11 + abs(logit) / 2**10 * (
            0 < z < 1
        )
        if miss > 10 * ulp(max(1, exact)) + rounding:
            counts["wrong-value"] += 1
        elif float(miss / ulp(exact)) > 10:
            counts["lost-digits"] += 1
    return counts, float(worst)


@pytest.mark.parametrize(
    ("name", "label"), [("naive", 0), ("tf-step5", 1), ("tf-formula", 0.999), ("clipped", 0.3)]
)
@pytest.mark.slow
def test_float16_maxima_and_counts_equal_a_plain_mpmath_loop(name, label):
    result = only(lossprobe.compare(name, dtype="float16", labels=label))
    counts, worst = plain_float16_loop(getattr(bce_logits, name.replace("-", "_")), label)
    found = Counter()
    for each in only(
        lossprobe.compare(name, dtype="float16", labels=label, logits="-1e9:1e9")
    ).findings:
        found[each.kind] += each.count
    assert (result.coverage, result.points) == ("exhaustive", 1 << 16)
    assert found == counts
    assert result.max_ulp == pytest.approx(worst, rel=1e-14)


@pytest.mark.slow
def test_naive_is_finite_exactly_between_two_float32_values():
    result = only(lossprobe.compare("naive", dtype="float32", labels=1, exhaustive=True))
    assert (result.coverage, result.points) == ("exhaustive", 1 << 32)
    low, high = np.float32(-88.72283), np.float32(16.63553)
    assert floats(result.by_label[0].finite_range) == (low, high)
    largest = np.finfo(np.float32).max
    for kind, edge in (("overflow", -low), ("nan", high)):
        assert finding(result, kind).count == int(largest.view(np.int32)) - int(edge.view(np.int32))
    assert result.mpmath_points < result.points / 100_000


def test_a_sweep_finds_a_single_bad_float():
    result = only(
        lossprobe.compare(
            loss("plain.py:one_bad_float"), dtype="float32", labels=1, logits="2:4", exhaustive=True
        )
    )
    (found,) = result.findings
    assert (found.count, floats(found.range)) == (1, (np.float32(3.1234567),) * 2)


@pytest.mark.parametrize(("name", "label"), [("tf-formula", 1), ("tf-formula", 0.9375)])
@pytest.mark.slow
def test_a_float32_sweep_equals_a_numpy_float64_script(name, label):
    x = np.arange(*np.float32([1, 8]).view(np.uint32), dtype=np.uint32).view(np.float32)
    got = bce_logits.tf_formula(x, np.full_like(x, label))
    exact = np.log1p(np.exp(-x.astype(float))) + (1 - label) * x.astype(float)
    errors = np.abs(got - exact) / np.ldexp(1.0, np.frexp(exact)[1] - 24)
    result = only(
        lossprobe.compare(
            name,
            dtype="float32",
            labels=label,
            logits=(1, float(x[-1])),
            exhaustive=True,
            max_ulp=2,
        )
    )
    assert result.points == len(x)
    assert result.max_ulp == pytest.approx(errors.max(), abs=0.001)
    # Only a point within the oracle's bound of the budget may be counted either way.
    assert (
        (errors > 2.001).sum()
        <= sum(each.count for each in result.findings)
        <= (errors > 1.999).sum()
    )
    assert result.by_label[0].median_ulp == pytest.approx(np.median(errors), rel=0.06)
    assert result.by_label[0].p99_ulp == pytest.approx(np.quantile(errors, 0.99), rel=0.06)


@pytest.mark.quick
def test_a_search_gives_simple_witnesses_and_edges_between_adjacent_floats():
    result = only(lossprobe.compare("naive", dtype="float32"))
    assert (result.coverage, result.verdict) == ("search", "broken")
    assert 1_000_000 <= result.points <= 1 << 20
    nan = finding(result, "nan", "1")
    assert floats(nan.witness.inputs) == (17, 1)
    assert nan.witness.exact.startswith("0.0000000413993763") or nan.witness.exact.startswith(
        "4.13993763"
    )
    assert floats(nan.range)[0] == step(np.float32(16.63553), 1, FLOAT32)
    assert not nan.scattered
    assert finding(result, "lost-digits", "1").scattered
    assert_replays(nan)
    assert_replays(finding(result, "lost-digits", "soft"))


def test_a_rows_witness_has_two_classes_though_a_thousand_fail_sooner():
    def log_of_softmax(scores, onehot):
        tails = np.exp(scores - scores.max(axis=1, keepdims=True))
        return -(onehot * np.log(tails / tails.sum(axis=1, keepdims=True))).sum(axis=1)

    found = finding(only(lossprobe.compare(log_of_softmax, dtype="float32")), "nan", "hard")
    assert floats(found.range)[0] < 104  # which two classes need, if one is 0
    assert len(found.witness.inputs[0]) == 2


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_search_finds_a_band_of_a_two_thousandth_of_a_binade_in_float64(seed):
    result = only(lossprobe.compare(loss("plain.py:narrow_band"), dtype="float64", seed=seed))
    low, high = floats(finding(result, "lost-digits", "0").range)
    assert (low, high) == (math.nextafter(5.4321, 6), math.nextafter(5.4321 + 4 / 2000, 5))


@pytest.mark.parametrize("options", [{}, {"function": "softmax-ce"}], ids=str)
@pytest.mark.slow
def test_the_seed_decides_the_results_and_the_workers_do_not(options):
    def run(seed, workers):
        report = lossprobe.compare(
            "naive",
            dtype="bfloat16,float64",
            seed=seed,
            workers=workers,
            points=1 << 20 if not options else 100_000,
            **options,
        )
        return accuracy(report.results)

    one = run(seed=7, workers=1)
    assert one == run(seed=7, workers=2)
    assert one[1].by_label != run(seed=8, workers=2)[1].by_label


@pytest.mark.parametrize("points", [50, 5000, 131_072])
def test_points_bounds_the_points(points):
    results = lossprobe.compare("naive", points=points).results
    assert len(results) == 4
    for result in results:
        assert 0.7 * points <= result.points <= points


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.slow
def test_stable_is_accurate_and_naive_is_not(function):
    report = lossprobe.compare("stable", "naive", function=function, quantity="value,grad,hess")
    stable = [each for each in report.results if each.candidate == "stable"]
    assert {each.dtype for each in stable} == {"float16", "bfloat16", "float32", "float64"}
    for result in stable:
        assert kinds(result) <= {"non-monotonic", "layout-dependent"}
        assert result.output_dtype == result.dtype
    naive = [each for each in report.results if each.candidate == "naive"]
    differentiated = function != "focal" and not FUNCTIONS[function].rows  # by hand
    assert len(stable) == (12 if differentiated else 4)
    assert [each.dtype for each in naive] == list(FORMATS)
    for result in naive:
        assert (result.verdict, result.output_dtype) == ("broken", result.dtype)


@pytest.mark.parametrize(
    "param",
    [
        "pos_weight=3",
        "pos_weight=1e6",
        "pos_weight=0.001",
        "gamma=0",
        "gamma=0.5",
        "gamma=15.9",
        "alpha=0.25",
        "base=2",
    ],
)
@pytest.mark.slow
def test_stable_is_accurate_with_parameters(param):
    report = lossprobe.check("stable", param=param, dtype="float16,float32,float64", points=1 << 18)
    assert [each.verdict for each in report.results] == ["accurate"] * 3


def test_the_budget_and_the_threshold_move_the_gate():
    options = {"dtype": "float32", "points": 50_000}
    assert lossprobe.check("tf-formula", **options).passed
    assert not lossprobe.check("tf-formula", fail_on="lossy", **options).passed
    assert lossprobe.check("tf-formula", labels=[0, 1], fail_on="lossy", **options).passed
    assert not lossprobe.check("tf-formula", labels=[0, 1], strict=True, **options).passed
    assert not lossprobe.check("stable", max_ulp=1, **options).passed
