import pytest

import lossprobe
from helpers import (
    assert_blames,
    assert_diagnosed,
    diagnose,
    explain_fault,
    loss,
    run_without_lossprobe,
)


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


@pytest.mark.parametrize(
    ("spec", "at", "cause", "code", "last"),
    [
        ("torch_idioms.py:two_class", "-104,0", "underflow", "torch.softmax", "multiply"),
        ("torch_idioms.py:nll_of_softmax", "104 0,0 1", "underflow", "F.softmax", "log"),
        ("torch_idioms.py:softmax_eps", "23 0,0 1", "epsilon", "1e-8", "add"),
        ("torch_idioms.py:einsummed", "-104 0,0 1", "underflow", "softmax", "bmm"),
        ("torch_idioms.py:dotted", "-89,0", "underflow", "torch.sigmoid", "dot"),
        ("torch_idioms.py:lerped", "-89,0", "underflow", "torch.sigmoid", "lerp"),
        ("torch_idioms.py:addcmul", "10,1", "cancellation", "torch.addcmul", "addcmul"),
        ("torch_idioms.py:index_put", "-14,1", "clamp", "p[p < 1e-6]", "where"),
        ("torch_idioms.py:clamp_both", "20,0", "clamp", ".clamp(", "minimum"),
        ("torch_idioms.py:beta_softplus", "11,0", "branch", "threshold=10", "softplus"),
        ("torch_idioms.py:via_logit", "1e-9,1", "clamp", "eps=1e-6", "logit"),
        ("torch_idioms.py:inplace_view", "89,0", "overflow", "out.exp()", "exp"),
        ("jax_idioms.py:einsummed", "-104 0,0 1", "underflow", "jax.nn.softmax", "dot_general"),
        ("jax_idioms.py:clipped", "-20,1", "clamp", "jax.lax.clamp", "maximum"),
        ("jax_idioms.py:mapped", "89,0", "overflow", "jax.lax.map", "exp"),
        ("jax_idioms.py:branching", "89,0", "overflow", "jax.lax.cond", "exp"),
        ("jax_idioms.py:xlogy", "17,0", "absorption", "jax.nn.sigmoid", "log"),
        ("scipy_idioms.py:scipy_softmax", "104 0,0 1", "underflow", "special.softmax", "log"),
        ("scipy_idioms.py:rel_entropy", "17,0", "absorption", "special.expit", "rel_entr"),
    ],
)
def test_values_are_followed_through_each_idiom(spec, at, cause, code, last):
    assert_diagnosed(spec, at, cause, code, last)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("spec", "at", "cause", "code", "last"),
    [
        ("torch_idioms.py:nll_of_softmax", "800 0,0 1", "underflow", "F.softmax", "divide"),
        ("jax_idioms.py:lse", "40 0,1 0", "absorption", "logsumexp", "add"),
    ],
)
def test_gradients_are_followed_through_gathers(spec, at, cause, code, last, dtype):
    diagnosis = diagnose(spec, at, dtype, "grad")
    assert diagnosis.causes[0].cause == cause
    assert code in diagnosis.causes[0].code
    assert any(each.operation == last and "backward" in each.place for each in diagnosis.causes)


@pytest.mark.parametrize(
    ("name", "at", "kernel"),
    [("lse", "-17,0", "logsumexp"), ("soft_margin", "89,0", "soft_margin_loss")],
)
def test_damage_inside_a_kernel_gets_its_line_and_no_cause(name, at, kernel):
    diagnosis = diagnose(f"torch_idioms.py:{name}", at)
    assert diagnosis.causes == []
    assert f"inside its fused {kernel} at " in diagnosis.untraced


@pytest.mark.parametrize("name", ["torch_where", "jax_where"])
def test_a_discarded_overflow_is_blamed_only_for_the_gradient_that_it_poisons(name):
    options = {"dtype": "float32", "at": 100}
    assert lossprobe.check(loss(f"frameworks.py:{name}"), quantity="value", **options).passed
    explanation = lossprobe.explain(loss(f"frameworks.py:{name}"), quantity="grad", **options)
    assert_blames(explanation, "overflow", "small = ")
    assert any("backward" in each.place for each in explanation.diagnosis.causes[1:])
    assert {each.verdict for each in explanation.patch.after.results} <= {"accurate", "lossy"}


def test_a_nan_that_only_the_kernel_makes_gets_no_cause():
    options = {"function": "bce-probs", "dtype": "float16", "quantity": "grad", "at": "0,0"}
    diagnosis = lossprobe.explain("torch", **options).diagnosis
    assert diagnosis.causes == []
    assert "inside its fused binary_cross_entropy_backward" in diagnosis.untraced


def test_a_fused_kernel_gets_a_symptom():
    diagnosis = lossprobe.explain("torch", dtype="float32", quantity="value", at="-20,0").diagnosis
    assert diagnosis.causes == []
    assert diagnosis.symptom.startswith("exactly 0 beyond x = -14.6")


@pytest.mark.parametrize(
    ("quantity", "at", "outcome"),
    [("value", "0.5,9e-41", "skipped"), ("grad", "-inf,9e-41", "failed")],
)
def test_no_regression_test_of_a_note_passes_before_a_fix(quantity, at, outcome, tmp_path):
    spec = loss("jax_idioms.py:clipped")
    report = lossprobe.compare(spec, dtype="bfloat16", quantity=quantity, at=at)
    report.write(tmp_path / "test_note.py")
    assert f"\n1 {outcome}" in run_without_lossprobe(tmp_path / "test_note.py", None)


def test_regression_tests_for_each_framework(tmp_path):
    report = lossprobe.compare(
        "torch", "tensorflow", "optax", "mlx", dtype="bfloat16,float64", points=4000
    )
    report.write(tmp_path / "test_all.py")
    output = run_without_lossprobe(tmp_path / "test_all.py", None)
    failing = sum(not each.is_note for result in report.results for each in result.findings)
    assert int(output.splitlines()[-1].split()[0]) >= failing > 10
    assert "Error" not in output.replace("AssertionError", "")
