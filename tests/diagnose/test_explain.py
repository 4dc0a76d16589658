import re
import shutil

import pytest

import lossprobe
from helpers import (
    TESTS,
    assert_blames,
    assert_diagnosed,
    cli,
    diagnose,
    explain_fault,
    loss,
    run_without_lossprobe,
)


@pytest.mark.parametrize(
    ("name", "options", "cause", "code", "operation"),
    [
        ("naive", {"at": "-89,1"}, "overflow", "s = 1 / (1 + exp(-x))", "exp"),
        ("naive", {}, "absorption", "s = 1 / (1 + exp(-x))", "add"),
        ("tf-step1", {"at": "104,1"}, "underflow", "exp(-x) / (1 + exp(-x))", "exp"),
        ("tf-step2", {}, "overflow", "-log(exp(-x))", "exp"),
        ("tf-step3", {}, "overflow", "(x + log(1 + exp(-x)))", "exp"),
        ("tf-step4", {"at": "20,1"}, "absorption", "(1 - z) * x + log(1 + exp(-x))", "add"),
        ("tf-step5", {}, "overflow", "x - x * z", "exp"),
        ("tf-formula", {}, "cancellation", "np.maximum(x, 0) - x * z", "subtract"),
        ("likelihood", {"at": "17,0"}, "absorption", "s = 1 / (1 + exp(-x))", "add"),
        ("clipped", {}, "clamp", "1e-7", "minimum"),
        ("clipped", {"at": "-30,1"}, "clamp", "1e-7", "maximum"),
        ("logaddexp", {"at": "20,1"}, "cancellation", "np.logaddexp(0, x) - x * z", "subtract"),
        ("likelihood-product", {"at": "0,1", "batch": 200}, "underflow", "np.prod", "product"),
        ("naive", {"function": "sigmoid"}, "overflow", "np.exp(x) /", "exp"),
        ("naive", {"function": "softplus"}, "overflow", "np.log(1 + np.exp(x))", "exp"),
        ("naive", {"function": "log-sigmoid"}, "overflow", "np.exp(-x)", "exp"),
        ("naive", {"function": "bce-probs"}, "0*inf", "-z * np.log(p)", "multiply"),
        ("naive", {"function": "focal"}, "absorption", "p = 1 / (1 + np.exp(-x))", "add"),
        ("naive", {"function": "softmax-ce", "at": "100 0,1 0"}, "overflow", "np.exp(x)", "exp"),
        (
            "naive",
            {"function": "cross-entropy", "at": "1 0,1 0"},
            "0*inf",
            "t * np.log(y)",
            "multiply",
        ),
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_faulty_built_in(name, options, cause, code, operation):
    effort = {} if "at" in options else {"points": 20_000}
    explanation = lossprobe.explain(name, dtype="float32", **options, **effort)
    assert_blames(explanation, cause, code)
    assert explanation.diagnosis.causes[0].operation == operation
    if "batch" not in options:
        assert {result.verdict for result in explanation.patch.after.results} <= {
            "accurate",
            "lossy",
        }


@pytest.mark.parametrize(
    ("name", "cause", "code"),
    [
        ("bce_linear_plus_softplus", "absorption", "np.maximum(x, 0) + np.log1p"),
        ("bce_two_softplus_terms", "0*inf", "labels * _softplus(-logits)"),
        ("bce_log_of_sigmoid", "overflow", "np.exp(-z)"),
        ("bce_clipped_sigmoid", "clamp", "np.clip"),
        ("bce_grad_single_fraction", "overflow", "odds_against = np.exp(-logits)"),
        ("bce_prob_added_epsilon", "epsilon", "1e-12"),
        ("bce_prob_mean_running_total", "absorption", "np.cumsum"),
        ("log_sigmoid_normal_outputs_only", "clamp", "np.where"),
        ("softmax_ce_shifted_log_sum", "absorption", "np.exp(z).sum(-1)"),
    ],
)
@pytest.mark.slow
def test_each_reported_fault(name, cause, code):
    assert_blames(explain_fault(name), cause, code)


@pytest.mark.parametrize(
    ("name", "at", "cause", "code", "last"),
    [
        ("stacked", "-104,0", "underflow", "np.exp(z)", "einsum"),
        ("method_dot", "-89,0", "overflow", "np.exp(-logits)", "dot"),
        ("diagonal", "100 0,1 0", "overflow", "np.exp(logits)", "matmul"),
        ("selected", "-21,0", "branch", "np.select", "where"),
        ("nansummed", "17,0", "absorption", "1 + np.exp(-logits)", "log"),
        ("listed", "-89,0", "overflow", "np.exp(-logits)", "multiply"),
        ("comprehension", "89,0", "overflow", "np.exp(x)", "exp"),
        ("fresh_zeros", "89,0", "overflow", "np.exp(logits[pos])", "exp"),
        ("assigned", "20,0", "clamp", "p[p > 1 - 1e-7]", "assignment"),
        ("putmask", "38,0", "clamp", "np.putmask", "assignment"),
        ("lse_reduce", "20 0,1 0", "cancellation", "np.logaddexp.reduce", "subtract"),
        ("imported", "89,0", "overflow", "np.exp(x)", "exp"),
        ("guarded_log", "20,0", "clamp", "where=p < 1", "where"),
        ("max_initial", "-104 -104,0 1", "underflow", "np.exp(logits - m)", "log"),
        ("floored_by_a_list", "5,1", "clamp", "np.max(", "maximum"),
        ("through_a_view", "89,0", "overflow", "out=pair", "exp"),
        ("signs", "3,0.999", "cancellation", "np.heaviside", "subtract"),
    ],
)
@pytest.mark.slow
def test_values_are_followed_through_each_numpy_idiom(name, at, cause, code, last):
    assert_diagnosed(f"numpy_idioms.py:{name}", at, cause, code, last)


def test_an_operation_with_no_model_is_named_and_not_blamed():
    diagnosis = diagnose("numpy_idioms.py:interpolated", "50,0")
    assert diagnosis.causes == []
    assert re.search(r"its interp at .*numpy_idioms.py:\d+$", diagnosis.untraced)


def test_a_nan_with_no_infinity_in_it_is_not_called_zero_times_infinity():
    causes = diagnose("numpy_idioms.py:root_of_a_difference", "20,0").causes
    assert causes[-1].cause == "domain error"


def test_values_filled_in_unseen_are_not_taken_for_another_formula():
    untraced = diagnose("numpy_idioms.py:filled_unseen", "40,1").untraced
    assert untraced == "its result does not come from traced operations on its inputs"


def test_a_zero_for_a_large_loss_is_not_called_a_lost_tail():
    assert diagnose("numpy_idioms.py:guarded_log", "20,0").symptom == "exactly 0 beyond x = 16.6"


def test_the_guilty_step_of_a_long_loop_is_found():
    (cause, *_) = diagnose("numpy_idioms.py:running_total", "0,1", "float16", batch=400).causes
    assert (cause.cause, cause.operation) == ("absorption", "add")


def test_an_overflow_in_a_discarded_branch_is_not_blamed():
    explanation = lossprobe.explain(loss("plain.py:two_branches"), dtype="float32", at=100)
    assert_blames(explanation, "absorption", "kept = ")


@pytest.mark.slow
def test_damage_that_takes_two_elements_of_one_operation_is_not_blamed_on_a_third():
    at = "-1000 -992 992 1000,0.25 0.75 0.25 0.75"
    spec = loss("styles.py:softmax_shifted_by_the_batch")
    explanation = lossprobe.explain(spec, dtype="float32", at=at, batch=2)
    assert_blames(explanation, "underflow", "np.exp(shifted)")
    step = explanation.diagnosis.causes[0].step
    (shown,) = (each for each in explanation.diagnosis.operations if each.step == step)
    assert float(shown.computed) == 0


@pytest.mark.slow
def test_an_opaque_candidate_gets_a_symptom_and_no_cause():
    explanation = lossprobe.explain(loss("styles.py:clipped_scalar"), at="-30,1")
    assert explanation.diagnosis.causes == []
    assert (
        explanation.diagnosis.symptom == "constant at 16.12 beyond x = -16.1: clipped at about 1e-7"
    )


def test_a_different_formula_gets_no_invented_cause():
    diagnosis = diagnose("meanings.py:sigmoid_twice", "1,1")
    assert diagnosis.causes == []
    assert "even in exact arithmetic" in diagnosis.untraced


def test_regression_tests_need_no_lossprobe_and_pass_once_the_loss_is_fixed(tmp_path):
    shutil.copy(TESTS / "losses" / "plain.py", tmp_path)
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def loss(y_true, y_pred):\n"
        "    up, down = 1 / (1 + np.exp(-y_pred)), 1 / (1 + np.exp(y_pred))\n"
        "    return -y_true * np.log(up) - (1 - y_true) * np.log(down)\n"
    )
    done = cli(
        "check",
        "mine.py:loss",
        "--dtype=bfloat16,float64",
        "--points=20000",
        "--out=test_mine.py",
        cwd=tmp_path,
    )
    assert done.returncode == 1
    count = (tmp_path / "test_mine.py").read_text().count("def test_")
    assert count > 10
    assert f"\n{count} failed" in run_without_lossprobe("test_mine.py", tmp_path)
    (tmp_path / "mine.py").write_text(
        "from plain import good\ndef loss(y_true, y_pred): return good(y_pred, y_true)"
    )
    assert f"\n{count} passed" in run_without_lossprobe("test_mine.py", tmp_path)


@pytest.mark.slow
def test_regression_tests_fail_by_assertion_in_each_convention(tmp_path):
    specs = [
        "styles.py:course_cost",
        "styles.py:CrossEntropy",
        "styles.py:xgboost_objective",
        "styles.py:softmax_with_indices",
        "plain.py:ignores_strides",
        "plain.py:nansum",
    ]
    report = lossprobe.compare(*map(loss, specs), "tf-step5", dtype="float32", points=4000)
    report.write(tmp_path / "test_all.py")
    output = run_without_lossprobe(tmp_path / "test_all.py", None)
    assert f"\n{sum(len(each.findings) for each in report.results)} failed" in output
    assert "Error" not in output.replace("AssertionError", "")
