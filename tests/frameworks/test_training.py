"""Mixed precision, batches of real size, and the examples that go from a NaN to a finished run."""

import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lossprobe
from helpers import ROOT, assert_replays, cli, finding, only, run_without_lossprobe

EXAMPLES = ROOT / "examples" / "training"
RNG = np.random.default_rng(0)
LOGITS = torch.from_numpy(RNG.normal(-100, 3, (2, 24, 3000)).astype(np.float32))
LABELS = torch.from_numpy(np.where(np.arange(24) < 20, RNG.integers(0, 3000, (2, 24)), -100))


@pytest.mark.parametrize("script", ["train.py", "jax_train.py"])
def test_from_a_failing_run_to_one_that_finishes(script, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)

    def train():
        arguments = [sys.executable, "-B", script]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)

    failed = train()
    assert (failed.returncode, failed.stderr.count("RuntimeWarning")) == (1, 1), failed.stderr
    (command,) = (
        line.split() for line in failed.stderr.splitlines() if "lossprobe explain" in line
    )
    # `explain` seeks the patch too, which takes JAX a minute of compiling.
    explained = cli("check" if "jax" in script else "explain", *command[2:], cwd=tmp_path).stdout
    assert "slope nan" in explained
    assert "cause: absorption" in explained
    fixed = cli("fix", *command[2:], "--write", cwd=tmp_path)
    assert fixed.returncode == 0, fixed.stdout + fixed.stderr
    finished = train()
    assert (finished.returncode, "RuntimeWarning" in finished.stderr) == (0, False)
    assert float(finished.stdout.split()[-1]) < 0.05
    assert (tmp_path / script).read_bytes() == (EXAMPLES / script).read_bytes()


def strict_about_types(logits, targets):
    loss = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    if logits.dtype == torch.float16:
        assert (targets.dtype, loss.dtype) == (torch.float32, torch.float32)
        assert torch.is_autocast_enabled("cpu")
    return loss


def weighted(pred, target, weight):
    assert pred.dtype != torch.float16 or target.dtype == weight.dtype == torch.float32
    return (weight * (pred - target).abs()).mean()


def test_autocast_gives_half_predictions_and_float32_targets():
    options = {"autocast": "float16", "points": 1000, "quantity": "value"}
    result = only(lossprobe.check(strict_about_types, **options))
    assert (result.dtype, result.output_dtype, result.failures) == ("float16", "float32", [])
    takes = ["pred=real[N]", "target=real[N]", "weight=probs[N]"]
    assert lossprobe.check(weighted, takes=takes, **options | {"points": 200}).passed
    with pytest.raises(lossprobe.LossprobeError, match="for torch candidates, not jax"):
        lossprobe.check(weighted, autocast="float16", library="jax")


def test_a_finding_under_autocast_replays_and_makes_a_regression_test(tmp_path):
    spec = f"{EXAMPLES / 'losses.py'}:focal_loss"
    report = lossprobe.check(spec, autocast="bfloat16", at="7,1", quantity="grad")
    assert "--autocast bfloat16" in finding(only(report), "nan").replay
    assert_replays(finding(only(report), "nan"))
    report.write(tmp_path / "test_it.py")
    assert "@torch.autocast" in (tmp_path / "test_it.py").read_text()
    printed = run_without_lossprobe(tmp_path / "test_it.py", ROOT)
    assert ("1 failed" in printed, "nan" in printed) == (True, True), printed


def masked(logits, labels, mask):
    terms = F.cross_entropy(logits.transpose(1, 2), labels, reduction="none", label_smoothing=0.1)
    return (terms * mask).sum() / mask.sum()


def test_the_effect_on_a_batch_from_a_torch_file(tmp_path, monkeypatch):
    monkeypatch.setattr("lossprobe.measure.batch.parts.PART_SCALARS", 300_000)
    call = {"logits": LOGITS.bfloat16(), "labels": LABELS, "mask": LABELS >= 0}
    torch.save(call, tmp_path / "call.pt")
    report = lossprobe.check(masked, inputs=tmp_path / "call.pt", workers=1)
    value, grad = report.results
    narrow, wide = (call["logits"].to(one).requires_grad_() for one in (torch.bfloat16, float))
    got, true = (masked(one, LABELS, call["mask"]) for one in (narrow, wide))
    slopes, true_slopes = (torch.autograd.grad(*pair)[0] for pair in ((got, narrow), (true, wide)))
    assert (report.passed, value.dtype, grad.effect.outputs) == (True, "bfloat16", LOGITS.numel())
    assert [*map(float.fromhex, value.effect.loss)] == pytest.approx([got.item(), true.item()])
    error = (slopes - true_slopes).norm() / true_slopes.norm()
    assert grad.effect.error == pytest.approx(error.item(), rel=0.5)


class HalfSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, upstream):
        return upstream / 2


def half_slope(pred, target, weight):
    return (weight * (HalfSlope.apply(pred) - target) ** 2).mean()


def stopped(pred, target, weight):
    return (weight * (pred.detach() - target) ** 2).mean()


def hinge(pred, target, weight):
    return (weight * (1 - pred * target).clamp(min=0)).mean()


def jax_root(pred, target, weight):
    return jnp.mean(weight * jnp.sqrt((pred - target) ** 2))


def jax_masked(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


@pytest.mark.parametrize(
    ("loss", "kind"),
    [(half_slope, "wrong-value"), (stopped, "no-gradient"), (jax_root, "nan"), (hinge, None)],
)
def test_a_gradient_is_weighed_without_its_mean_and_may_lie_on_a_kink(loss, kind, tmp_path):
    pred, ones = RNG.normal(size=20_000).astype(np.float32), np.ones(20_000, np.float32)
    pred[77] = 1
    np.savez(tmp_path / "d.npz", pred=pred, target=ones, weight=ones)
    library = "jax" if loss is jax_root else "torch"
    report = lossprobe.check(loss, inputs=tmp_path / "d.npz", workers=1, library=library)
    assert [found.kind for _, found in report.failures] == [kind] * bool(kind), str(report)
    if kind == "nan":
        assert report.results[1].effect.elements[0].startswith("pred[77]=1, target[77]=1")


def test_masked_classes_pass(tmp_path):
    logits = LOGITS[0].numpy().copy()
    logits[:, 100:] = -np.inf
    np.savez(tmp_path / "d.npz", logits=logits, labels=np.arange(24))
    assert lossprobe.check(jax_masked, inputs=tmp_path / "d.npz", workers=1, library="jax").passed


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_torch_file_is_never_unpickled(tmp_path):
    path = tmp_path / "d.pt"
    torch.save({"logits": Trap(tmp_path / "ran")}, path)
    with pytest.raises(lossprobe.LossprobeError, match="other pickles are never loaded"):
        lossprobe.check("naive", inputs=path, workers=1)
    assert not (tmp_path / "ran").exists()
    torch.save({"logits": LOGITS}, path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(lossprobe.LossprobeError, match="cut short"):
        lossprobe.check("naive", inputs=path, workers=1)
