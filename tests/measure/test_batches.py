import math

import numpy as np
import pytest

import lossprobe
from helpers import assert_replays, finding, floats, loss, only, run_without_lossprobe
from lossprobe.catalog.builtin import bce_logits, cross_entropy, softmax_ce


def test_a_product_of_likelihoods_underflows_at_the_predicted_size_and_a_sum_of_logs_does_not():
    product, total = lossprobe.compare(
        "likelihood-product", "log-sum", dtype="float32", labels=1, logits="0:0"
    ).results
    witness = finding(product, "overflow").witness
    assert (witness.batch, floats(witness.inputs[0])) == (150, (0,))  # 2^-150 rounds to zero
    assert float(witness.exact) == 150 * math.log(2)
    assert total.verdict == "accurate"


@pytest.mark.slow
def test_a_float16_sum_that_overflows_inside_a_small_mean():
    result = only(lossprobe.check(loss("plain.py:mean_in_its_own_dtype"), dtype="float16"))
    found = finding(result, "overflow")
    assert found.witness.batch > 1
    assert float(found.witness.exact) < np.finfo(np.float16).max / 50
    assert_replays(found)


def test_a_mean_over_rows_that_is_right_on_each_alone(tmp_path):
    spec = loss("styles.py:softmax_shifted_by_the_batch")
    report = lossprobe.check(spec, dtype="float32", logits="-1000:1000", points=50_000)
    assert all(each.witness.batch for each in only(report).findings)
    found = finding(only(report), "nan")
    assert (found.witness.batch, found.witness.classes, len(found.witness.inputs[0])) == (2, 2, 4)
    assert_replays(found)
    assert found.diagnosis.causes[0].cause == "underflow"
    report.write(tmp_path / "test_it.py")
    output = run_without_lossprobe(tmp_path / "test_it.py", None)
    assert f"{len(only(report).findings)} failed" in output
    assert "Error" not in output.replace("AssertionError", "")


@pytest.mark.parametrize("form", [softmax_ce.stable, cross_entropy.stable])
def test_a_careful_mean_over_rows_raises_no_alarm(form):
    def mean(x, t):
        return form(x.astype(float), t.astype(float)).mean().astype(x.dtype)

    lossprobe.assert_stable(mean, dtype="float16,float32", points=5000, shape="2d")


@pytest.mark.parametrize(("logits", "skipped"), [("6000:7000", True), ("2000:3000", False)])
def test_a_mean_that_no_batch_could_test_says_so(logits, skipped):
    def spec(x, z):
        return np.where(x > 5000, np.nan, bce_logits.stable(x, z)).mean()

    result = only(lossprobe.check(spec, dtype="float32", logits=logits, points=500))
    assert any(each.startswith("batches") for each in result.skipped) == skipped


def test_nansum_hides_nan():
    assert finding(
        only(lossprobe.check(loss("plain.py:nansum"), dtype="float32", points=4000)),
        "swallowed-nan",
    )


@pytest.mark.slow
def test_a_careful_mean_raises_no_alarm():
    report = lossprobe.check(loss("plain.py:careful_mean"), dtype="float16,float32")
    assert report.passed
    assert all("smaller budget" in " ".join(each.remarks) for each in report.results)
