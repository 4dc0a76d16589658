"""Code is held to the function that it means, and to no other."""

import numpy as np
import pytest

import lossprobe
from helpers import assert_replays, cli, finding, loss, only

QUICK = {"dtype": "float32", "points": 4000}


def compare(name, **options):
    return lossprobe.compare(loss(f"meanings.py:{name}"), **QUICK | options)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("wants_images", "could not be called: ValueError: expected (N, C, H, W)"),
        ("alpha_for_the_negatives", "has alpha=0.25, and acts as if it were 0.75"),
        ("forgot_the_sigmoid", "calls its input logits, and takes it as probabilities"),
        ("hinge", "does not compute what its name says"),
    ],
)
def test_code_that_contradicts_itself_or_cannot_be_called_gets_no_verdict(name, words):
    report = compare(name)
    (error,) = report.run.errors
    assert (report.results, report.is_inconclusive, words in error.reason) == ([], True, True)


@pytest.mark.parametrize(
    "name",
    [
        *("dice", "silu", "weighted_by_hand", "balanced_by_the_batch", "slightly_smoothed"),
        *("with_z_loss", "mean_over_classes", "three_classes", "bce_with_logits", "fast_sigmoid"),
    ],
)
@pytest.mark.slow
def test_another_function_is_judged_by_its_own_formula(name):
    report = compare(name)
    assert (only(report).truth, report.passed) == ("own-formula", True), str(report)


def test_it_is_status_2_with_no_fix_unless_something_else_fails():
    hinge = loss("meanings.py:hinge")
    for command in ("check", "explain"):
        done = cli(command, hinge, "--points=2000")
        assert (done.returncode, done.stdout, "--function" in done.stderr) == (2, "", True)
    assert cli("check", hinge, "naive", "--dtype=float32", "--points=2000").returncode == 1


@pytest.mark.parametrize(
    "spec",
    [
        "plain.py:focal_on_hard_labels_only",
        "meanings.py:over_the_positives",
    ],
)
def test_a_part_that_is_another_function_is_judged_by_its_own_formula(spec):
    report = lossprobe.check(loss(spec), **QUICK)
    assert [each.truth for each in report.results] == ["reference", "own-formula"]
    assert report.passed, str(report)


def test_a_gradient_method_by_other_arguments_is_neither_passed_nor_failed():
    spec = loss("meanings.py:GradientByLogits")
    with pytest.raises(lossprobe.LossprobeError, match="by the logits"):
        lossprobe.check(spec, **QUICK)
    assert lossprobe.check(spec, quantity="value", **QUICK).passed


@pytest.mark.parametrize(
    ("name", "function", "scale"),
    [
        ("a_third", "bce-logits", 1 / 3),
        ("oddly_weighted", "bce-logits", pytest.approx(0.5**0.5, rel=1e-15)),
        ("log_likelihood", "bce-logits", -1),
        ("soft_margin", "bce-logits", 1),
        ("softplus_loss", "log-sigmoid", -1),
        ("Model", "bce-logits", 1),
        ("scaled_by_alpha", "focal", 0.25),
        ("balanced_on_request", "focal", 1),
    ],
)
@pytest.mark.slow
def test_the_same_function_in_another_form_passes(name, function, scale):
    report = compare(name, dtype="float32,float64")
    assert report.passed, str(report)
    assert [(each.function, each.scale) for each in report.results] == [(function, scale)] * 2
    assert function == "focal" or {each.verdict for each in report.results} == {"accurate"}


@pytest.mark.parametrize(
    ("name", "function", "words"),
    [
        ("clipped_at_ten", "bce-logits", ""),
        ("capped_at_two", "bce-logits", ""),
        ("epsilon_behind_a_sigmoid", "bce-logits", ""),
        ("sigmoid_twice", "bce-logits", "of a sigmoid of its input"),
        ("softmax_twice", "softmax-ce", "of a softmax of its input"),
        ("minus_dropped", "softmax-ce", "the negative of softmax-ce"),
        ("ignores_pos_weight", "bce-logits", "it declares pos_weight, with no effect"),
        ("IgnoresGamma", "focal", "it declares gamma, with no effect"),
        ("focal_loss", "focal", "its name declares a focal loss"),
        ("stable_log_sigmoid", "log-sigmoid", "which its name declares"),
        ("sums_for_a_mean", "bce-logits", "returns a mean"),
    ],
)
@pytest.mark.slow
def test_slips_and_contradictions_are_wrong_and_replay(name, function, words):
    result = only(compare(name))
    assert (result.function, result.verdict) == (function, "wrong")
    assert words in " ".join(result.remarks)
    assert_replays(result.findings[0])


def test_an_instance_is_held_to_its_attributes():
    class Weighted:
        pos_weight = 1

        def __init__(self):
            self.pos_weight = 2.0

        def __call__(self, x, z):
            return z * np.logaddexp(0, -x) + (1 - z) * np.logaddexp(0, x)

    result = only(lossprobe.compare(Weighted(), **QUICK))
    assert (result.params, result.verdict) == ({"pos_weight": 2}, "wrong")


def test_a_wrong_gradient_method_is_measured():
    assert [each.verdict for each in compare("WrongGradient").results] == ["accurate", "wrong"]


def test_labels_that_it_takes_for_hard_ones_are_outside_its_role():
    spec = loss("plain.py:rounds_soft_labels")
    result = only(lossprobe.check(spec, **QUICK))
    assert (result.verdict, result.skipped) == (
        "accurate",
        ["soft labels: it takes each for a hard one"],
    )
    assert finding(
        only(lossprobe.check(spec, function="bce-logits", **QUICK)), "wrong-value", "soft"
    )
