"""`fix` in each framework, in value and gradient."""

import shutil

import pytest

import lossprobe
from formulas import FORMULAS, written
from helpers import patched_source
from reported import CASES, example_of

QUICK = {"dtype": "float32", "points": 4000}
FOCAL = """\
import torch
import torch.nn.functional as F


def focal_loss(inputs, targets, alpha=0.25, gamma=0.5, reduction="none"):
    p = torch.sigmoid(inputs)
    entropy = F.binary_cross_entropy_with_logits(inputs, targets, reduction="none")
    p_t = p * targets + (1 - p) * (1 - targets)
    loss = entropy * (1 - p_t) ** gamma
    loss = (alpha * targets + (1 - alpha) * (1 - targets)) * loss
    return loss.mean() if reduction == "mean" else loss
"""


@pytest.mark.parametrize(
    ("library", "name"),
    [
        *(("torch", name) for name in FORMULAS),
        *(("jax", name) for name in ("bce_at_0", "log1mexp")),
        ("tensorflow", "softplus"),
    ],
)
def test_a_textbook_formula_comes_within_the_budget(library, name, tmp_path):
    patch = lossprobe.fix(written(name, library, tmp_path), **QUICK)
    assert [(one.quantity, one.verdict) for one in patch.after.results] == [
        ("value", "accurate"),
        ("grad", "accurate"),
    ]


def test_a_norm_gets_a_slope_at_zero(tmp_path):
    source = "import jax.numpy as jnp\ndef l2_loss(pred, target):\n"
    (tmp_path / "l.py").write_text(f"{source}    return jnp.linalg.norm(pred - target, axis=-1)\n")
    takes = ["pred=real[N,D]", "target=real[N,D]"]
    patch = lossprobe.fix(f"{tmp_path}/l.py:l2_loss", takes=takes, dtype="float32", points=300)
    assert patch.before.failed and not patch.after.failed


def test_a_one_pass_variance_over_all_axes(tmp_path):
    source = "import torch\ndef loss(x):\n    return x.square().mean() - x.mean().square()\n"
    (tmp_path / "l.py").write_text(source)
    patch = lossprobe.fix(f"{tmp_path}/l.py:loss", takes="x=real[N]", **QUICK)
    assert patch.before.failed and not patch.after.failed


def test_a_focal_loss_keeps_its_signature_and_needs_no_float64(tmp_path):
    (tmp_path / "l.py").write_text(FOCAL)
    patch = lossprobe.fix(f"{tmp_path}/l.py:focal_loss", **QUICK)
    assert patch.before.failed and not patch.after.failed
    new = patched_source(patch)
    assert FOCAL.splitlines()[4] in new and FOCAL.splitlines()[-1] in new
    assert "64" not in new and "double" not in new


@pytest.mark.parametrize("name", ["reverse_kl", "mixture_density", "normal_kl", "jensen_shannon"])
def test_a_reported_fault_is_gone_after_write(name, tmp_path):
    case = next(one for one in CASES if one["candidate"] == name)
    spec = f"{shutil.copy(case['folder'] / 'losses.py', tmp_path)}:{name}"
    options = {"example": example_of(case), "points": 1000}
    assert lossprobe.fix(spec, write=True, **options).before.failed
    assert lossprobe.check(spec, **options).passed
