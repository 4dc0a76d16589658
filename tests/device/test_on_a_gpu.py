"""`--device cuda` as users meet it."""

import pytest

import lossprobe
from helpers import (
    assert_blames,
    assert_replays,
    cli,
    finding,
    floats,
    kinds,
    loss,
    only,
    run_without_lossprobe,
    strict_json,
)

SWEPT = {"device": "cuda", "dtype": "float32", "quantity": "value", "exhaustive": True}


def swept(name, **options):
    spec = name if name in ("torch", "optax") else loss(f"on_device.py:{name}")
    return only(lossprobe.compare(spec, **SWEPT | options))


def test_torchs_own_loss_loses_its_tail_at_label_0_alone():
    result = swept("torch", labels="0,1")
    assert (result.coverage, result.points, result.verdict) == ("exhaustive", 1 << 33, "lossy")
    assert {each.label_class for each in result.findings if each.sets_verdict} == {"0"}
    assert_replays(finding(result, "lost-digits"))


def test_one_wrong_output_in_four_billion():
    found = finding(swept("needle", labels=1), "wrong-value")
    assert (found.count, floats(found.range)) == (1, (1234.5677490234375,) * 2)


def test_jax_and_its_gradient():
    for quantity in ("value", "grad"):
        result = swept("optax", labels=1, quantity=quantity)
        assert (result.coverage, result.points) == ("exhaustive", 1 << 32)
        assert result.verdict == "accurate"


def test_a_mean_with_state_on_the_device():
    result = swept("MeanWithBuffer", labels=1)
    assert result.coverage == "exhaustive"
    assert floats(finding(result, "overflow", "1").range)[1] == -88.72283935546875


def test_integer_labels():
    result = swept("indexed", library="torch", label_type="int")
    assert (result.points, result.verdict) == (1 << 33, "accurate")


@pytest.mark.parametrize("name", ["on_probabilities", "through_probabilities"])
def test_a_device_side_assertion_is_a_refusal_as_on_the_cpu(name):
    gpu, cpu = (
        only(
            lossprobe.compare(
                loss(f"on_device.py:{name}"),
                dtype="float32",
                quantity="value",
                device=each,
                workers=1,
            )
        )
        for each in ("cuda", "cpu")
    )
    assert (gpu.function, gpu.verdict) == (cpu.function, cpu.verdict)
    assert not kinds(gpu) & {"crash", "exception"}
    assert any(each.startswith("NaN inputs") for each in gpu.skipped)


def test_explain_and_the_regression_test_run_on_the_device(tmp_path):
    spec, options = loss("on_device.py:MeanWithBuffer"), {"dtype": "float32", "quantity": "value"}
    explanation = lossprobe.explain(spec, at="-100,1", device="cuda", **options)
    assert_blames(explanation, "overflow", "s = 1 / ")
    assert explanation.patch.after.results[0].verdict == "accurate"
    lossprobe.compare(spec, at="-100,1", device="cuda", **options).write(tmp_path / "test_it.py")
    output = run_without_lossprobe(tmp_path / "test_it.py", None)
    assert "1 failed" in output
    assert "Error" not in output.replace("AssertionError", "")


def test_a_patch_is_verified_on_the_device(tmp_path):
    (tmp_path / "mine.py").write_text("import torch\ndef loss(x): return (1 + x.exp()).log()\n")
    patch = lossprobe.fix(f"{tmp_path}/mine.py:loss", device="cuda", dtype="float32")
    assert {result.verdict for result in patch.after.results} == {"accurate"}


def test_a_campaign_proves_what_a_check_does(tmp_path):
    flags = "--device=cuda --dtype=float32 --quantity=value --labels=1 --exhaustive"
    out = tmp_path / "out.json"
    cli("fuzz", "torch", *flags.split(), "--store", tmp_path / "store", "--for=2m", "--out", out)
    (stored,), checked = strict_json(out)["results"], swept("torch", labels=1)
    assert (stored["coverage"], stored["points"]) == ("exhaustive", 1 << 32)
    assert stored["max_ulp"] == checked.max_ulp


def test_watching_does_not_wait_for_the_device(tmp_path):
    import torch

    watched = lossprobe.watch(lambda x: x.abs().sqrt().mean(), save=tmp_path / "call.npz")
    batches = [torch.full((4,), value, device="cuda", requires_grad=True) for value in (1.0, 0.0)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        watched(batches[0]).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    with pytest.warns(RuntimeWarning, match="gradient by x has a NaN"):
        watched(batches[1]).backward()
        watched.watcher.flush()
    assert watched.watcher.ranges() == {"x": (0, 1)}
