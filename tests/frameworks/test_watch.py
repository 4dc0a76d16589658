"""`lossprobe.watch` in torch and JAX: the same results, and one warning at the first NaN."""

import copy
import functools
import io
import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lossprobe
from lossprobe.inputs.archives import OpenArchive


def focal(logits, targets, gamma=2.0):
    p = torch.sigmoid(logits)
    ce = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (ce * (1 - (p * targets + (1 - p) * (1 - targets))) ** gamma).mean()


def jax_focal(logits, targets, gamma=2.0):
    p = jax.nn.sigmoid(logits)
    ce = targets * jax.nn.softplus(-logits) + (1 - targets) * jax.nn.softplus(logits)
    return jnp.mean(ce * (1 - (p * targets + (1 - p) * (1 - targets))) ** gamma)


class Focal(torch.nn.Module):
    def __init__(self, gamma=2.0):
        super().__init__()
        self.gamma = gamma
        self.register_buffer("scale", torch.ones(()))

    def forward(self, logits, targets):
        return self.scale * focal(logits, targets, self.gamma)


@pytest.fixture
def heard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [str(one.message) for one in caught if one.filename == "lossprobe.watch"]


def step(loss, logits, dtype=torch.float32, scale=1.0, **settings):
    x = torch.tensor(logits, dtype=dtype, requires_grad=True)
    value = loss(x, torch.ones(len(logits)), **settings)
    value *= scale  # in place, as gradient accumulation does
    value.backward()
    return value.detach(), x.grad


def saved(path):
    archive = OpenArchive(str(path), path.parent).run()
    return {key: archive.numbers(key) for key in archive.arrays}, archive.context


def compiled(loss):
    return torch.compile(lambda *args, **kw: loss(*args, **kw), backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize("mode", [lambda loss: loss, compiled], ids=["eager", "compiled"])
def test_torch_saves_the_first_bad_gradient_and_changes_nothing(mode, heard, tmp_path):
    watched = lossprobe.watch(focal, save="déjà vu/call.npz")
    loss = mode(watched)
    with torch.autocast("cpu", torch.bfloat16):
        for logits in ([0.5, -2], [1, 30], [2, 40]):
            got, plain = (step(one, logits, torch.bfloat16, gamma=0.5) for one in (loss, focal))
            torch.testing.assert_close(got, plain, rtol=0, atol=0, equal_nan=True)
    (warning,) = heard()
    assert "gradient by logits has a NaN, though its inputs have none" in warning
    assert "test_watch.py:focal --inputs 'déjà vu/call.npz'" in warning or "inputs=" in warning
    arrays, context = saved(tmp_path / "déjà vu/call.npz")
    assert (arrays["logits"].tolist(), arrays["logits"].dtype.name) == ([1, 30], "bfloat16")
    assert (arrays["targets"].dtype, context.autocast) == (np.float32, "bfloat16")
    assert context.settings == {"gamma": "0.5"}
    assert watched.watcher.ranges() == {"logits": (-2, 40), "targets": (1, 1)}


def test_a_setting_may_change_between_compiled_calls(heard, tmp_path):
    loss = compiled(lossprobe.watch(focal))
    for gamma, logits in ((0.7, [1.0]), (0.6, [1.0, 2]), (0.4, [1.0, 2, 30])):
        step(loss, logits, gamma=gamma)
    assert (len(heard()), saved(tmp_path / "call.npz")[1].settings) == (1, {"gamma": "0.4"})


def test_bad_inputs_are_told_apart(heard):
    step(lossprobe.watch(focal), [1, np.nan])
    assert "inputs were bad already: logits holds nan" in heard()[0]


def test_a_mask_is_no_alarm_and_no_part_of_the_range(heard):
    loss = lossprobe.watch(F.cross_entropy)
    for _ in range(2):
        loss(torch.tensor([[-3, 2, -np.inf]], requires_grad=True), torch.tensor([0])).backward()
    assert (heard(), loss.watcher.ranges()) == ([], {"input": (-3, 2)})


def test_a_scalers_overflow_is_no_alarm_and_hides_none(heard):
    loss = lossprobe.watch(focal)
    with torch.autocast("cpu", torch.float16):
        _, gradient = step(loss, [-3, 1], torch.float16, scale=2.0**20, gamma=0.5)
        assert (gradient.isfinite().all(), heard()) == (False, [])
        step(loss, [-3, 30], torch.float16, scale=2.0**20, gamma=0.5)
    assert len(heard()) == 1


def test_a_module_keeps_its_weights_and_can_be_copied(heard):
    loss = lossprobe.watch(Focal(0.5))
    assert [*loss.state_dict()] == ["scale"]
    torch.save(loss, io.BytesIO())
    twin = copy.deepcopy(loss)
    twin.scale.fill_(2)
    assert step(twin, [1.0])[0] == 2 * step(loss, [1.0])[0]
    assert twin.watcher is twin.forward.watcher is not loss.watcher


def test_nothing_stops_the_run(heard, tmp_path, capsys):
    (tmp_path / "file").touch()
    with warnings.catch_warnings(action="error"):
        step(lossprobe.watch(focal, save="file/call.npz"), [30.0], gamma=0.5)
    assert "The call was not saved" in capsys.readouterr().err
    assert lossprobe.watch(abs)(-1) == 1
    assert "could not be watched" in heard()[0]
    with pytest.raises(lossprobe.LossprobeError, match=r"\.npz"):
        lossprobe.watch(focal, save="call.pt")


def test_processes_and_losses_get_files_of_their_own(heard, tmp_path, monkeypatch):
    for rank in "011":
        monkeypatch.setenv("RANK", rank)
        step(lossprobe.watch(focal), [30.0], gamma=0.5)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert names == ["call.rank0.npz", "call.rank1.2.npz", "call.rank1.npz"]


def test_the_margin_of_a_healthy_run(heard):
    loss = lossprobe.watch(functools.partial(focal, gamma=0.5))
    with torch.autocast("cpu", torch.bfloat16):
        step(loss, [-2, 4], torch.bfloat16)
    margin = loss.watcher.margin(points=4000, labels=[0, 1])
    assert margin.distance == 2.25
    assert "returns NaN for x from 6.25" in str(margin)


SCRIPT = """
import torch, lossprobe

class Root(torch.nn.Module):
    def __init__(self, power=1):
        super().__init__()
        self.power = power

    @lossprobe.watch(save="root.npz")
    def forward(self, pred, target):
        return (torch.log(torch.cosh(pred - target)) ** self.power).mean()

if __name__ == "__main__":
    Root(2)(torch.tensor([[1.0, 2], [3, 95]]), torch.zeros(2, 2))
"""


def test_the_printed_command_works_on_a_decorated_method_of_a_script(tmp_path):
    (tmp_path / "run.py").write_text(SCRIPT)
    run = functools.partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True)
    command = run([sys.executable, "run.py"], check=True).stderr.splitlines()[-1].split()
    assert command[:5] == ["lossprobe", "explain", "run.py:Root", "--arg", "power=2"]
    before = (tmp_path / "root.npz").read_bytes()
    done = run([sys.executable, "-m", "lossprobe", "check", *command[2:]])
    assert (done.returncode, "overflow in cosh at run.py:11" in done.stdout) == (1, True), done
    assert (tmp_path / "root.npz").read_bytes() == before


TRANSFORMS = {
    "jit of grad": lambda loss: jax.jit(jax.grad(loss)),
    "grad of jit": lambda loss: jax.grad(jax.jit(loss)),
    "grad": jax.grad,
    "vmap": lambda loss: jax.jit(jax.vmap(jax.grad(loss), (0, 0, None))),
    "grad of vmap": lambda loss: jax.grad(lambda *a: jax.vmap(loss, (0, 0, None))(*a).sum()),
    "checkpoint": lambda loss: jax.jit(jax.grad(jax.checkpoint(loss))),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_jax_saves_the_first_bad_gradient_and_changes_nothing(name, heard, tmp_path):
    watched = lossprobe.watch(jax_focal)
    loss, plain = map(TRANSFORMS[name], (watched, jax_focal))
    for logits in ([0.5, -2], [1, 30], [np.nan, 40]):
        call = jnp.array(logits, jnp.bfloat16), jnp.ones(2), 0.5
        np.testing.assert_array_equal(*(one(*call).astype(np.float32) for one in (loss, plain)))
        jax.effects_barrier()
    assert watched.watcher.ranges()["logits"][0] == -2
    (warning,) = heard()
    assert "gradient by logits has a NaN, though its inputs have none" in warning
    arrays, context = saved(tmp_path / "call.npz")
    assert (arrays["logits"].max(), arrays["logits"].dtype.name) == (30, "bfloat16")
    assert (context.library, context.settings) == ("jax", {"gamma": "0.5"})


def test_jax_keeps_forward_mode_and_excuses_a_loss_scale(heard):
    watched, x, z = lossprobe.watch(jax_focal), jnp.array([-3.0, 1]), jnp.ones(2)
    np.testing.assert_array_equal(jax.hessian(watched)(x, z), jax.hessian(jax_focal)(x, z))
    scaled = jax.jit(jax.grad(lambda x: watched(x, z) * 2.0**20))(x.astype(jnp.float16))
    watched.watcher.flush()
    assert (bool(jnp.isfinite(scaled).all()), heard()) == (False, [])
