"""Losses with no reference, through each interface."""

import runpy
from pathlib import Path

import mpmath
import numpy as np
import pytest

import lossprobe
from helpers import assert_replays, checked, cli, finding, loss, only, run_without_lossprobe
from lossprobe.catalog.candidates import BATCH_BUILT_INS, BUILT_INS
from lossprobe.catalog.functions import FUNCTIONS
from lossprobe_reports import json, numbers

EXAMPLE = np.float32([1.5, -0.75, 0.25]), np.float32([0.5, 0.5, -1.5])
QUICK = {"example": EXAMPLE, "points": 3000}
TAKES = "--takes=pred=real[N]", "--takes=target=real[N]", "--dtype=float32", "--points=2000"
OTHERS = runpy.run_path(loss("others.py"))


def compare(name, **options):
    return lossprobe.compare(loss(f"others.py:{name}"), **QUICK | options)


def test_a_fault_has_a_small_witness_a_line_a_replay_and_every_report(tmp_path):
    report = compare("log_cosh")
    result = only(report)
    assert (result.verdict, result.truth) == ("broken", "own-formula")
    assert result.signature == ["pred=real[N]", "target=real[N]"]
    found = finding(result, "overflow")
    (pred,), (target,) = (map(float.fromhex, numbers.expanded(one)) for one in found.witness.inputs)
    with np.errstate(over="ignore"):
        assert OTHERS["log_cosh"](np.float32([pred]), np.float32([target])) == np.inf
    true = mpmath.log(mpmath.cosh(mpmath.mpf(pred) - target))
    assert float(found.witness.exact) == pytest.approx(float(true), rel=1e-14)
    first = found.diagnosis.causes[0]
    assert (first.operation, "np.cosh" in first.code) == ("cosh", True)
    assert_replays(found)
    for name in ("a.html", "a.json", "a.md", "a.xml", "a.csv", "test_a.py"):
        report.write(tmp_path / name)
        assert "log_cosh" in (tmp_path / name).read_text()
    assert json.parse((tmp_path / "a.json").read_text()).results == report.results
    assert "passed" not in (ran := run_without_lossprobe(tmp_path / "test_a.py", Path.cwd()))
    assert " failed" in ran and "Error" not in ran.replace("AssertionError", "")


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("branching", "broken"), ("two_results", "broken"), ("sound_log_cosh", "lossy")],
)
def test_verdicts(name, verdict):
    assert only(compare(name)).verdict == verdict


def test_cancellation_that_stays_finite_is_wrong():
    result = only(compare("variance", example=EXAMPLE[:1]))
    assert (result.verdict, result.findings[0].kind) == ("wrong", "wrong-value")


def test_a_function_of_one_number_is_swept():
    result = only(lossprobe.compare(loss("others.py:log1mexp"), dtype="float16"))
    assert (result.verdict, result.coverage) == ("broken", "exhaustive")


def test_a_reference_of_several_arguments_shows_another_formula():
    options = {"function": loss("others.py:true_log_cosh"), "points": 100}
    assert compare("sound_log_cosh", **options).passed
    result = only(compare("mean_square", **options))
    assert (result.verdict, result.truth) == ("wrong", "reference")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bessel", "no exact model of its i0"),
        ("through_python", "Python numbers"),
        ("noisy", "is random"),
        ("wants_images", "rejects its example: ValueError: expected (N, C, H, W)"),
    ],
)
def test_what_cannot_be_judged_is_never_a_pass(name, words):
    with pytest.raises(lossprobe.LossprobeError) as caught:
        lossprobe.check(loss(f"others.py:{name}"), **QUICK)
    assert words in str(caught.value)


@pytest.mark.slow
def test_an_example_file_and_its_faults(tmp_path):
    np.savez(tmp_path / "un appél.npz", pred=EXAMPLE[0], target=EXAMPLE[1])
    np.savez(tmp_path / "other.npz", logits=EXAMPLE[0])
    (tmp_path / "text.npz").write_text("no archive")
    spec = loss("others.py:log_cosh")
    assert checked(spec, "--example=un appél.npz", "--points=2000", cwd=tmp_path)[0] == 1
    for name, words in {"other": "takes pred, target", "text": "zip", "no": "No such"}.items():
        done = cli("check", spec, f"--example={name}.npz", cwd=tmp_path)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.slow
def test_a_baseline_accepts_a_fault_and_catches_a_new_one(tmp_path):
    def status(body, *flags):
        source = f"import numpy as np\ndef f(pred, target):\n    e = pred - target\n    {body}\n"
        (tmp_path / "l.py").write_text(source)
        return cli("check", "l.py:f", *TAKES, "--baseline=b.json", *flags, cwd=tmp_path).returncode

    overflows = "return np.log(np.cosh(e)).mean()"
    assert [status(overflows, "--update-baseline"), status(overflows)] == [0, 0]
    assert status("return np.log(np.cosh(e) * np.cosh(e) / np.cosh(e)).mean()") == 1


@pytest.mark.slow
def test_explain_fuzz_and_assert_stable(tmp_path):
    spec = loss("others.py:log_cosh")
    assert "np.cosh" in cli("explain", spec, *TAKES).stdout
    done = cli("fuzz", spec, *TAKES, "--store=s", "--for=15s", cwd=tmp_path)
    assert (done.returncode, "overflow" in done.stdout) == (1, True), done.stderr
    lossprobe.testing.assert_stable(OTHERS["sound_log_cosh"], **QUICK)
    with pytest.raises(AssertionError, match="overflow"):
        lossprobe.testing.assert_stable(loss("others.py:log_cosh"), **QUICK)


BUILT_IN = "lossprobe.catalog.builtin"
UNGUARDED = [
    pytest.param(function, name, marks=[pytest.mark.slow] * (function != "bce-logits"))
    for function, names in BUILT_INS.items()
    for name in names
    if name not in ("clipped", *BATCH_BUILT_INS) and not FUNCTIONS[function].rows
]


@pytest.mark.parametrize(("function", "name"), UNGUARDED)
def test_both_truths_agree_on_every_float16_of_the_working_range(function, name):
    options = {"dtype": "float16", "logits": "-1024:1024", "quantity": "value"}
    known = only(lossprobe.compare(name, function=function, **options))
    candidate = (
        name if function == "bce-logits" else f"{BUILT_IN}.{function.replace('-', '_')}:{name}"
    )
    own = only(lossprobe.compare(candidate, function="own", **options))

    def facts(result):
        return (
            result.verdict,
            result.points,
            f"{result.max_ulp:.9g}",
            [
                (one.kind, one.label_class, one.range, one.count, repr(float(one.worst.exact)))
                for one in result.findings
                if one.kind != "non-monotonic"  # only a reference says that it should rise
            ],
        )

    assert (known.truth, own.truth, own.coverage) == ("reference", "own-formula", "exhaustive")
    assert facts(own) == facts(known)


def test_a_pole_that_the_search_keeps_returning_to_is_settled_once():
    def log1mexp(x):
        return np.where(x > -0.693, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))

    assert only(lossprobe.compare(log1mexp, dtype="float32")).verdict == "accurate"


@pytest.mark.slow
def test_a_float16_square_that_overflows_under_a_mean_is_a_hazard_until_float16_is_named():
    def penalty(pred):
        return 1e-3 * np.mean(pred * pred)

    unnamed, named = (
        lossprobe.check(penalty, takes="pred=real[N]", points=1000, **options).results[0]
        for options in ({}, {"dtype": "float16"})
    )
    assert (unnamed.dtype, named.verdict) == ("float16", "broken")
    assert unnamed.verdict in ("accurate", "lossy")
