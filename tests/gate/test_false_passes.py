"""Each way in which bad code once passed, as it was reported and in a second form.

The cases that need SciPy or a framework are in tests/frameworks.
"""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import lossprobe
from helpers import (
    TESTS,
    assert_replays,
    checked,
    cli,
    gate_case,
    kinds,
    loss,
    only,
    patched_source,
    verdicts,
)
from lossprobe.campaigns.store import Reader

QUICK = {"dtype": "float32", "points": 4000}
FLAGS = "--dtype=float32", "--points=50000"


def test_04_a_typo_in_one_branch_is_a_finding(tmp_path):
    flags = "--dtype=float16,float32", "--labels=0,0.1,1", "--quantity=value,grad", "--points=4000"
    status, results, text = checked("l.py:bce", *flags, cwd=gate_case(4, tmp_path))
    assert (status, verdicts(results)) == (1, ["broken", "broken"])
    assert all(each in text for each in ("AttributeError", "NameError", "no autodiff"))


def test_a_typo_is_a_finding_and_a_refusal_narrows_only_a_default():
    report = lossprobe.check(loss("meanings.py:typo_for_float64"), points=4000)
    assert [each.verdict for each in report.results] == ["accurate"] * 3 + ["broken"]
    refusing = loss("meanings.py:float32_only")
    assert len(lossprobe.check(refusing, points=4000).run.skipped) == 3
    with pytest.raises(lossprobe.LossprobeError, match="float64: AssertionError"):
        lossprobe.check(refusing, dtype="float32,float64", points=4000)


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [
        (loss("plain.py:good"), {"quantity": "value,grad"}, "no autodiff"),
        (loss("plain.py:rejects_soft_labels_and_nan"), {"labels": "0,0.5"}, "soft labels"),
        ("stable", {"function": "softmax-ce", "quantity": "value,hess"}, "has no hess"),
        ("stable", {"dtype": "float16,float32", "logits": "1e6:1e7"}, "within --logits"),
    ],
)
def test_what_was_asked_for_and_not_tested_is_no_pass(spec, options, words):
    with pytest.raises(lossprobe.LossprobeError, match=words):
        lossprobe.check(spec, **QUICK | options)


def test_our_own_exception_is_never_the_candidates_refusal(tmp_path):
    (tmp_path / "l.py").write_text(
        "import numpy as np\n"
        "from lossprobe.backends.adapter import Adapter\n"
        "usual = Adapter.scope\n"
        "Adapter.scope = lambda self, form: np.no_x64 if form.bits == 64 else usual(self, form)\n"
        "def softplus(x): return np.logaddexp(0, x)\n"
    )
    status, results, text = checked("l.py:softplus", "--points=2000", cwd=tmp_path)
    assert (status, results, "no fault of the candidate" in text) == (2, [], True)


def test_10_class_indices_are_tested_beside_dense_labels(tmp_path):
    status, (result,), _ = checked("l.py:ce", *FLAGS, cwd=gate_case(10, tmp_path))
    assert (status, result["verdict"]) == (1, "broken")
    assert result["findings"][0]["path"] == "reduction none, class indices"


@pytest.mark.parametrize(
    ("name", "kind", "path"),
    [
        ("naive_by_default", "overflow", "reduction sum"),
        ("indices_off_by_one", "wrong-value", "reduction none, class indices"),
        ("typo_for_indices", "exception", "reduction none, class indices"),
    ],
)
@pytest.mark.slow
def test_a_fault_on_another_path_is_found_and_replays(name, kind, path):
    first = only(lossprobe.check(loss(f"meanings.py:{name}"), **QUICK)).findings[0]
    assert (first.kind, first.path, first.reach) == (kind, path, "working")
    assert_replays(first)


def test_05_a_masked_class_in_the_users_data_is_no_hazard_but_a_failure(tmp_path):
    status, (result,), text = checked("l.py:ce", "--inputs=masked.npz", cwd=gate_case(5, tmp_path))
    assert (status, result["verdict"], "200 of the 200 points" in text) == (1, "broken", True)


@pytest.mark.parametrize(
    ("logits", "labels", "function"),
    [([1, -np.inf], [1, 0], None), ([[1, 2], [-np.inf, -np.inf]], [0, 1], "softmax-ce")],
)
def test_so_is_any_infinity_in_them(logits, labels, function, tmp_path):
    np.savez(tmp_path / "d.npz", logits=np.float32(logits), labels=labels)
    result = only(lossprobe.check("naive", function=function, inputs=tmp_path / "d.npz"))
    assert result.verdict == "broken"


def test_data_that_the_candidate_refuses_are_not_passed(tmp_path):
    np.savez(tmp_path / "d.npz", logits=np.float32([1, 2]), labels=[1, 0.5])
    with pytest.raises(lossprobe.LossprobeError, match="1 point among inputs that it refuses"):
        lossprobe.check(loss("plain.py:rejects_soft_labels_and_nan"), inputs=tmp_path / "d.npz")


def test_13_the_predictions_are_used_and_named(tmp_path):
    status, _, text = checked("l.py:bce", "--inputs=d.npz", cwd=gate_case(13, tmp_path))
    assert (status, "y_pred as logits, y as labels" in text) == (1, True)


def test_11_a_notebook_is_tested_as_it_runs(tmp_path):
    specs = "n.ipynb:clipped", "n.ipynb:bce"
    status, results, _ = checked(*specs, *FLAGS, cwd=gate_case(11, tmp_path))
    assert (status, verdicts(results)) == (1, ["wrong", "broken"])


def test_12_assert_stable_sees_a_reloaded_helper(tmp_path):
    arguments = [sys.executable, "-B", "stale.py"]
    done = subprocess.run(
        arguments, cwd=gate_case(12, tmp_path), capture_output=True, text=True, check=False
    )
    assert (done.stdout.splitlines()[0], "2 passed" in done.stdout) == ("1 ok", False)
    assert "overflow in exp at helper.py:2" in done.stderr


def test_assert_stable_sees_a_patched_helper_and_one_imported_late(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "caps.py").write_text("CAP = float('inf')\n")
    import caps

    def patched(x):
        return np.minimum(np.logaddexp(0, x), caps.CAP)

    def late(x):
        from caps import CAP

        return np.minimum(np.logaddexp(0, x), CAP)

    for each in (patched, late):
        lossprobe.assert_stable(each, **QUICK)
    monkeypatch.setattr(caps, "CAP", 10)
    (tmp_path / "caps.py").write_text("CAP = 10\n")
    for each in (patched, late):
        with pytest.raises(AssertionError, match="wrong-value"):
            lossprobe.assert_stable(each, **QUICK)


def fuzzed(folder, env=None):
    flags = "--dtype=float16", "--store=s", "--for=3s", "--workers=1"
    return cli("fuzz", "d.py:softplus", *flags, cwd=folder, env=env).returncode


def test_17_a_proof_does_not_outlive_its_data_file(tmp_path):
    statuses = []
    for cap in (1e30, 1e30, 10):
        (gate_case(17, tmp_path) / "cfg.json").write_text(json.dumps({"cap": cap}))
        statuses.append((fuzzed(tmp_path), len(Reader(tmp_path / "s").overview().progress)))
    assert [status for status, _ in statuses] == [0, 0, 1]
    assert statuses[0] == statuses[1]  # the proof was kept while nothing changed


@pytest.mark.parametrize(
    "read",
    [
        # One float alone changes, which only the variable's own value gives away.
        "np.where(x == float(os.environ['WHEN']), 0, y)",
        "np.minimum(y, float(os.popen('printenv WH' + 'EN').read()) if x.size else 0)",
    ],
)
@pytest.mark.slow
def test_nor_any_other_change_in_behaviour(read, tmp_path):
    (tmp_path / "d.py").write_text(
        f"import os, numpy as np\ndef softplus(x):\n    y = np.logaddexp(0, x)\n    return {read}\n"
    )
    assert [fuzzed(tmp_path, {"WHEN": each}) for each in ("inf", "77.0625")] == [0, 1]


def with_and_without_regression(folder, spec, *flags):
    """The status and text with a baseline that is made afresh, without the marked line."""
    source = (folder / "l.py").read_text()
    lines = (each for each in source.splitlines(True) if "REGRESSION" not in each)
    (folder / "l.py").write_text("".join(lines))
    assert checked(spec, *FLAGS, "--baseline=new.json", "--update-baseline", cwd=folder)[0] == 0
    assert checked(spec, *FLAGS, "--baseline=new.json", "--seed=5", cwd=folder)[0] == 0
    if (folder / "b.json").exists():
        assert checked(spec, *FLAGS, "--baseline=b.json", cwd=folder)[0] == 0
    (folder / "l.py").write_text(source)
    return checked(spec, *FLAGS, "--baseline=new.json", *flags, cwd=folder)


@pytest.mark.parametrize(("number", "spec"), [(6, "l.py:ce"), (7, "l.py:bce")])
@pytest.mark.slow
def test_06_07_a_baseline_of_either_version_notices_nearer_harm(number, spec, tmp_path):
    assert with_and_without_regression(gate_case(number, tmp_path), spec)[0] == 1
    assert checked(spec, *FLAGS, "--baseline=b.json", cwd=tmp_path)[0] == 1


@pytest.mark.slow
def test_08_a_baseline_pins_the_reduction_in_every_report(tmp_path):
    outs = [f"--out=r.{each}" for each in ("xml", "md", "html", "csv", "py")]
    status, _, text = with_and_without_regression(gate_case(8, tmp_path), "l.py:bce", *outs)
    assert (status, "now has reduction sum" in " ".join(text.split())) == (1, True)
    assert ElementTree.parse(tmp_path / "r.xml").getroot()[0].get("failures") == "1"
    for name in ("r.md", "r.html", "r.csv", "r.py", "result.json"):
        assert "now has reduction sum" in (tmp_path / name).read_text()
    # Version 1 kept no reduction, and says so.
    assert "Not gated" in checked("l.py:bce", *FLAGS, "--baseline=b.json", cwd=tmp_path)[2]


REGRESSIONS = {
    "more harm": "out = np.minimum(good(x, z), 16)\n    out[out == 16] = 1  # REGRESSION",
    "a new kind: wrong-value": "out = good(x, z) * (1 + 9e-4 * (x > 4))\n"
    "    out *= 1 + 3e-4 * (x > 4)  # REGRESSION",
    "as in the baseline": "out = good(x, z)\n    out *= 2  # REGRESSION",
    "batch": "out = good(x, z).mean(dtype=float) * (1 + (len(x) > 30_000) / 100)\n"
    "    out *= 1 + (len(x) > 20) / 100  # REGRESSION",
}


@pytest.mark.parametrize("words", REGRESSIONS)
@pytest.mark.slow
def test_harm_that_grows_or_comes_nearer_is_a_regression(words, tmp_path):
    shutil.copy(TESTS / "losses" / "plain.py", tmp_path)
    (tmp_path / "l.py").write_text(
        f"import numpy as np\nfrom plain import good\ndef f(x, z):\n    {REGRESSIONS[words]}\n"
        "    return out\n"
    )
    status, _, text = with_and_without_regression(tmp_path, "l.py:f")
    assert (status, words in " ".join(text.split())) == (1, True)


@pytest.mark.slow
def test_a_baseline_does_not_excuse_a_parameter_that_comes_to_be_ignored(tmp_path):
    shutil.copy(TESTS / "losses" / "plain.py", tmp_path)
    (tmp_path / "l.py").write_text(
        "from plain import good\ndef f(x, z):\n    return good(x, z)\n"
        "def f(x, z, pos_weight=2): return good(x, z)  # REGRESSION\n"
    )
    assert with_and_without_regression(tmp_path, "l.py:f")[0] == 1


def test_a_report_never_stays_green_and_its_names_are_unique(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        "[tool.lossprobe]\npoints = 2000\ndtype = 'float32'\nout = 'r.xml'\n"
        "candidates = [{name = 'stable', labels = 0}, {name = 'stable', labels = 1}, 'naive']\n"
    )
    assert cli("check", cwd=tmp_path).returncode == 1
    names = [each.get("name") for each in ElementTree.parse(tmp_path / "r.xml").getroot()[0]]
    assert len(set(names)) == 3
    assert cli("check", "gone.py:loss", "--out=r.xml", cwd=tmp_path).returncode == 2
    assert ElementTree.parse(tmp_path / "r.xml").getroot()[0].get("errors") == "1"


@pytest.mark.slow
def test_14_a_patch_gives_the_same_values(tmp_path):
    scope = {}
    exec((gate_case(14, tmp_path) / "l.py").read_text(), scope)
    pair = np.float32([2]), np.float32([0])
    rows = np.float32([[1, 2, 3], [3, 1, 0], [0, 0, 5]]), np.array([2, 0, 1])
    for name, options, arguments in (
        ("ce", {}, rows),
        ("loglik", {"log_likelihood": True}, pair),
        ("half", {}, pair),
    ):
        explanation = lossprobe.explain(f"{tmp_path}/l.py:{name}", **QUICK, **options)
        exec(patched_source(explanation.patch), patched := {})
        assert patched[name](*arguments) == pytest.approx(scope[name](*arguments), 1e-5)
        assert "nan" in kinds(explanation.result)
        assert explanation.patch.after.results[0].verdict in ("accurate", "lossy")
