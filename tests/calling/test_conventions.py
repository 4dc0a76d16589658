"""Code is judged as it is written: no wrapper, and a flag only where the probes cannot know."""

import json
import math
import shutil
import subprocess
import sys

import pytest

import lossprobe
from helpers import ROOT, TESTS, assert_replays, cli, finding, kinds, loss, only

QUICK = {"dtype": "float64", "points": 20_000}


@pytest.mark.parametrize(
    ("name", "function", "verdicts", "called"),
    [
        ("textbook_scalar", "bce-logits", ["broken"], "(labels, x) on math scalars"),
        ("careful_scalar", "bce-logits", ["accurate"], "(x, labels) on math scalars"),
        ("course_cost", "bce-probs", ["broken"], "(1, n) arrays; returns a mean"),
        ("keyword_only", "bce-logits", ["accurate"], "(targets=labels, scores=x)"),
        ("integer_labels", "bce-logits", ["accurate"], "int labels"),
        ("CrossEntropy", "bce-probs", ["lossy", "lossy"], "CrossEntropy().loss(labels, x)"),
        ("make_loss", "bce-logits", ["accurate"], "make_loss()(labels, x)"),
        (
            "xgboost_objective",
            "bce-logits",
            ["lossy", "lossy"],
            "dataset labels; returns grad,hess",
        ),
        ("lightgbm_metric", "bce-logits", ["accurate"], "returns _,value,_; returns a mean"),
        ("softmax_with_indices", "softmax-ce", ["lossy"], "index labels; returns a mean"),
    ],
)
@pytest.mark.slow
def test_styles_that_need_no_flag(name, function, verdicts, called):
    report = lossprobe.check(loss(f"styles.py:{name}"), **QUICK)
    assert [(each.function, each.verdict) for each in report.results] == [
        (function, each) for each in verdicts
    ]
    assert called in report.results[0].called


@pytest.mark.parametrize(
    ("spec", "flag", "options", "verdict"),
    [
        ("styles.py:gradient_alone", "--returns grad", {"returns": "grad"}, "lossy"),
        ("script.py:loss", "--extract", {"extract": True}, "accurate"),
    ],
)
def test_styles_whose_error_names_the_flag(spec, flag, options, verdict):
    with pytest.raises(lossprobe.LossprobeError, match=flag):
        lossprobe.check(loss(spec), **QUICK)
    assert only(lossprobe.check(loss(spec), **QUICK, **options)).verdict == verdict


@pytest.mark.parametrize(
    ("spec", "options", "remark"),
    [
        ("plain.py:negated", {}, "the negative of bce-logits"),
        (
            "styles.py:CrossEntropy",
            {"function": "bce-logits", "quantity": "value"},
            "moderate inputs: bce-probs",
        ),
    ],
)
def test_what_wrong_code_computes_instead_is_named(spec, options, remark):
    result = only(lossprobe.check(loss(spec), logits="-30:30", **QUICK, **options))
    assert result.verdict == "wrong"
    assert remark in " ".join(result.remarks)


@pytest.mark.parametrize(
    ("spec", "options", "scale"),
    [
        ("plain.py:in_bits", {}, 1 / math.log(2)),
        ("styles.py:one_row", {}, 1 / math.log(2)),
        ("styles.py:make_loss", {"arg": {"scale": 3}, "function": "bce-logits"}, 3),
    ],
)
def test_a_constant_factor_is_kept_and_stated(spec, options, scale):
    report = lossprobe.check(loss(spec), logits="-30:30", **QUICK, **options)
    assert (only(report).verdict, only(report).scale) == ("accurate", scale)
    assert f"{scale:g} times" in str(report)


@pytest.mark.slow
def test_flags_overrule_the_probes():
    assert lossprobe.check(loss("plain.py:negated"), log_likelihood=True, **QUICK).passed
    assert lossprobe.check(loss("styles.py:one_row"), param="base=2", **QUICK).passed
    named = QUICK | {"function": "bce-logits"}
    assert not lossprobe.check(loss("plain.py:good"), order="labels,logits", **named).passed
    assert not lossprobe.check(
        loss("styles.py:keyword_only"), keywords="targets,scores", **named
    ).passed


def test_what_a_candidate_refuses_is_skipped_and_what_it_hides_is_wrong():
    result = only(lossprobe.check(loss("plain.py:rejects_soft_labels_and_nan"), dtype="float16"))
    assert (result.verdict, result.coverage) == ("accurate", "exhaustive")
    assert [each.partition(":")[0] for each in result.skipped] == ["soft labels", "NaN inputs"]
    assert kinds(only(lossprobe.check(loss("plain.py:swallows_nan"), **QUICK))) == {"swallowed-nan"}
    with pytest.raises(lossprobe.LossprobeError, match="nothing was tested"):
        lossprobe.check(loss("plain.py:rejects_soft_labels_and_nan"), labels=0.5)


def test_python_floats_are_tested_as_float64_alone():
    report = lossprobe.check(loss("styles.py:careful_scalar"), points=5000)
    assert [each.dtype for each in report.results] == ["float64"]
    assert [each.dtype for each in report.run.skipped] == ["float16", "bfloat16", "float32"]


def test_a_widened_output_is_stated():
    result = only(lossprobe.check(loss("plain.py:widens"), dtype="float32", points=5000))
    assert result.output_dtype == "float64"
    assert "returns float64 for float32 inputs" in " ".join(result.remarks)


@pytest.mark.parametrize(("name", "stride"), [("ignores_strides", 3), ("spoils_the_remainder", 1)])
def test_a_fault_of_one_layout_keeps_that_layout_in_its_witness(name, stride):
    result = only(lossprobe.check(loss(f"plain.py:{name}"), dtype="float32", labels=1))
    found = finding(result, "wrong-value")
    assert found.witness.layout[0] > 1
    assert found.witness.layout[2] == stride
    assert_replays(found)


def test_relative_imports_and_module_specs():
    assert lossprobe.check(loss("package/inner/losses.py:softplus"), **QUICK).passed
    assert (
        cli(
            "check", "package.inner.losses:softplus", "--points=2000", cwd=TESTS / "losses"
        ).returncode
        == 0
    )


def test_a_notebook_runs_only_what_the_loss_needs(tmp_path):
    cells = [
        "%matplotlib inline\n!pip install things\nimport numpy as np\nimport not_installed",
        "%%bash\necho (",
        "def softplus(x):\n    return x",
        "def softplus(x):\n    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))",
        "x = not_installed.train(softplus)",
    ]
    notebook = {"cells": [{"cell_type": "code", "source": each.splitlines(True)} for each in cells]}
    (tmp_path / "my notes.ipynb").write_text(json.dumps(notebook), encoding="utf-8-sig")
    result = only(lossprobe.check(f"{tmp_path}/my notes.ipynb:softplus", **QUICK))
    assert (result.function, result.verdict) == ("softplus", "accurate")


def test_a_file_with_a_bom_crlf_and_accents_beside_folders_named_like_ours(tmp_path):
    folder = tmp_path / "données d'été"
    for name in ("reports", "references", "harness"):
        (folder / name).mkdir(parents=True)
        (folder / name / "__init__.py").write_text("raise RuntimeError")
    source = (TESTS / "losses" / "plain.py").read_text()
    (folder / "ma perte.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    for flags in ([], ["--extract"]):
        assert cli("check", "ma perte.py:good", "--points=2000", *flags, cwd=folder).returncode == 0


def test_closures_and_lambdas():
    import numpy as np

    shift = 0.002
    assert lossprobe.check(lambda x: np.logaddexp(0, x), **QUICK).passed
    assert not lossprobe.check(
        lambda x: np.logaddexp(shift, x), function="softplus", **QUICK
    ).passed


def test_the_boosting_example():
    report = lossprobe.check(f"{ROOT}/examples/boosting_objective.py:logistic", **QUICK)
    assert [(each.quantity, each.verdict) for each in report.results] == [
        ("grad", "lossy"),
        ("hess", "lossy"),
    ]


def test_the_c_example(tmp_path):
    shutil.copy(ROOT / "examples" / "c_loss.py", tmp_path)
    subprocess.run(
        ["cc", "-shared", "-fPIC", ROOT / "examples/c_loss.c", "-o", tmp_path / "c_loss.so", "-lm"],
        check=True,
    )
    result = only(lossprobe.check(f"{tmp_path}/c_loss.py:bce", points=50_000))
    assert (result.dtype, result.verdict) == ("float32", "accurate")


def test_the_plugin_example(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT / "examples" / "plugin", check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    env = {"PYTHONPATH": str(tmp_path / "site")}
    assert "two-softplus" in cli("list", env=env).stdout
    assert cli("check", "two-softplus", "--dtype=float32", env=env).returncode == 0


def test_a_third_parameter_is_an_array_unless_it_is_given():
    spec = loss("styles.py:needs_a_weight")
    assert only(lossprobe.check(spec, **QUICK)).signature[2] == "weight=positive[N]"
    assert only(lossprobe.check(spec, **QUICK, arg="weight=1")).truth == "reference"
