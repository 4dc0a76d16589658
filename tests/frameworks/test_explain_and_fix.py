import pytest

import lossprobe
from helpers import (
    FIXED,
    assert_blames,
    assert_pasted_fix_passes,
    explain_fault,
    loss,
    run_without_lossprobe,
)


@pytest.mark.parametrize("library", ["torch", "jax", "tensorflow"])
@pytest.mark.parametrize(("name", "params"), FIXED, ids=str)
def test_each_fix_is_accurate_in_value_and_gradient_when_pasted(name, params, library, tmp_path):
    report = assert_pasted_fix_passes(name, params, library, tmp_path, workers=1)
    assert len(report.results) == 8


@pytest.mark.parametrize("gamma", [0.01, 16])
def test_extreme_gammas_are_accurate_in_tensorflow(gamma, tmp_path):
    options = {"dtype": "float64", "workers": 1}
    assert_pasted_fix_passes("focal", {"gamma": gamma}, "tensorflow", tmp_path, **options)


@pytest.mark.parametrize(
    ("name", "cause", "code"),
    [
        ("torch_bce_relu_abs", "kink", "logits.relu()"),
        ("torch_focal_power_of_probability", "absorption", "p = logits.sigmoid()"),
        ("jax_softplus_slope_from_output", "absorption", "jnp.maximum(z, 0) + jnp.log1p"),
    ],
)
def test_each_reported_fault(name, cause, code):
    explanation = explain_fault(name)
    assert_blames(explanation, cause, code)
    assert explanation.fix_library == name.partition("_")[0]


@pytest.mark.parametrize("name", ["torch_where", "jax_where"])
def test_a_discarded_overflow_is_blamed_only_for_the_gradient_that_it_poisons(name):
    options = {"dtype": "float32", "at": 100}
    assert lossprobe.check(loss(f"frameworks.py:{name}"), quantity="value", **options).passed
    explanation = lossprobe.explain(loss(f"frameworks.py:{name}"), quantity="grad", **options)
    assert_blames(explanation, "overflow", "small = ")
    assert any("backward" in each.place for each in explanation.diagnosis.causes[1:])
    assert explanation.after.verdict == "accurate"


def test_a_fused_kernel_gets_a_symptom():
    diagnosis = lossprobe.explain("torch", dtype="float32", quantity="value", at="-20,0").diagnosis
    assert diagnosis.causes == []
    assert diagnosis.symptom.startswith("exactly 0 beyond x = -14.6")


def test_regression_tests_for_each_framework(tmp_path):
    report = lossprobe.compare(
        "torch", "tensorflow", "optax", "mlx", dtype="bfloat16,float64", points=4000
    )
    report.write(tmp_path / "test_all.py")
    output = run_without_lossprobe(tmp_path / "test_all.py", None)
    failing = sum(not each.is_note for result in report.results for each in result.findings)
    assert int(output.splitlines()[-1].split()[0]) >= failing > 10
    assert "Error" not in output.replace("AssertionError", "")
