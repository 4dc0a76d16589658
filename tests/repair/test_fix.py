"""`fix`, on NumPy code: what it mends, and all that it must leave as it was."""

import runpy
import subprocess

import numpy as np
import pytest

import lossprobe
from formulas import FORMULAS, written
from helpers import cli, patched_source

QUICK = {"dtype": "float32", "points": 4000}
SOURCE = '''\
"""Losses."""
import numpy as np


def _sigmoid(t):
    return 1 / (1 + np.exp(-t))


def bce(logits, labels, reduction="mean"):  # é stays
    p = _sigmoid(logits)
    each = -(labels * np.log(p) + (1 - labels) * np.log(1 - p))
    # by default, a mean
    return each.mean() if reduction == "mean" else each
'''


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.slow
def test_a_textbook_formula_comes_within_the_budget(name, tmp_path):
    patch = lossprobe.fix(written(name, "numpy", tmp_path), **QUICK)
    assert patch.before.results[0].verdict != "accurate"
    assert [result.verdict for result in patch.after.results] == ["accurate"]


def test_write_changes_one_expression_of_a_file_as_it_was_saved(tmp_path):
    path = tmp_path / "mes données" / "l.py"
    path.parent.mkdir()
    path.write_bytes(old := SOURCE.replace("    ", "\t").replace("\n", "\r\n").encode("utf-8-sig"))
    flags = f"{path}:bce", "--dtype=float32", "--points=4000"
    done = cli("fix", *flags, "--write")
    assert done.returncode == 0, done.stdout + done.stderr
    before, after = (content.splitlines(keepends=True) for content in (old, path.read_bytes()))
    assert [line for line in before if line not in after] == before[9:11]
    (added,) = (line for line in after if line not in before)
    assert added.startswith(b"\teach = ") and added.endswith(b"\r\n")
    output = runpy.run_path(str(path))["bce"](np.float32([-200, 50]), np.float32([1, 1]), "none")
    assert output.dtype == np.float32
    assert output.tolist() == pytest.approx([200, np.exp(-50)], rel=1e-6)
    assert cli("check", *flags).returncode == 0


@pytest.mark.slow
def test_without_write_the_diff_applies_and_the_file_stays(tmp_path):
    (tmp_path / "l.py").write_text(SOURCE)
    done = cli("fix", "l.py:bce", "--dtype=float32", "--points=4000", cwd=tmp_path)
    assert (tmp_path / "l.py").read_text() == SOURCE
    subprocess.run(["git", "apply"], input=done.stdout, text=True, cwd=tmp_path, check=True)
    assert "np.log(1 - p)" not in (tmp_path / "l.py").read_text()


def test_what_no_rule_mends_is_left_alone_with_status_1(tmp_path):
    source = "from numpy import *\nsoftplus = lambda x: logaddexp(0, x) * where(x > 9, nan, 1)\n"
    (tmp_path / "l.py").write_text(source)
    done = cli("fix", "l.py:softplus", "--dtype=float32", "--points=2000", "--write", cwd=tmp_path)
    assert (done.returncode, "No patch" in done.stdout) == (1, True)
    assert (tmp_path / "l.py").read_text() == source


def test_a_fault_in_another_file_is_mended_there(tmp_path):
    (tmp_path / "parts.py").write_text(
        "import numpy as np\ndef soft(t):\n    return np.log(1 + np.exp(t))\n"
    )
    (tmp_path / "l.py").write_text("from parts import soft\ndef loss(x):\n    return soft(x)\n")
    patch = lossprobe.fix(f"{tmp_path}/l.py:loss", **QUICK)
    assert [*patch.files] == [str(tmp_path / "parts.py")]


def test_a_guard_that_is_removed_is_named():
    patch = lossprobe.fix("clipped", **QUICK)
    assert "removes a guard (0.9999999, 1e-07)" in " ".join(patch.notes)
    assert patch.diff and not patch.files  # it is installed code
    with pytest.raises(lossprobe.LossprobeError, match="installed"):
        lossprobe.fix("clipped", write=True, **QUICK)


@pytest.mark.parametrize(
    "body",
    [
        "np.log2(1 + np.exp(-labels * x)).mean()",
        "-np.log((np.exp(x) / np.exp(x).sum(1, keepdims=True))[np.arange(len(x)), labels]).sum()",
    ],
)
@pytest.mark.slow
def test_labels_scale_and_reduction_stay(body, tmp_path):
    (tmp_path / "l.py").write_text(f"import numpy as np\ndef loss(x, labels):\n    return {body}\n")
    patch = lossprobe.fix(f"{tmp_path}/l.py:loss", **QUICK)
    assert patch.before.failed and not patch.after.failed
    (before,), (after,) = patch.before.results, patch.after.results
    assert (after.called, after.function, after.scale) == (
        before.called,
        before.function,
        before.scale,
    )
    assert "float64" not in patched_source(patch)
