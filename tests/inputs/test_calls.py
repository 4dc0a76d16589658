"""An `--inputs` file as one whole call: its formats, its arguments, and its parts."""

import json
import shlex

import numpy as np
import pytest
from ml_dtypes import bfloat16

import lossprobe
from helpers import cli, finding, only, strict_json
from lossprobe.measure.batch import parts

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(-100, 3, (3, 20, 1500)).astype(np.float32)
LABELS = np.where(np.arange(20) < 12, RNG.integers(0, 1500, (3, 20)), -100)
X, MASK = RNG.normal(size=(2, 40, 30)).astype(np.float32), RNG.random((2, 40, 30)) < 0.5


def token_loss(logits, labels):
    shifted = logits - logits.max(-1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    picked = np.take_along_axis(logs, np.maximum(labels, 0)[..., None], -1)[..., 0]
    return -np.where(labels >= 0, picked, 0).sum() / (labels >= 0).sum().astype(logits.dtype)


def unshifted(logits, labels):
    picked = np.take_along_axis(logits, np.maximum(labels, 0)[..., None], -1)[..., 0]
    return np.where(labels >= 0, np.log(np.exp(logits).sum(-1)) - picked, 0).mean()


def clamped(logits, labels):
    return token_loss(np.clip(logits, -30, 30), labels)


def log_cosh(pred, target, mask, scale=1.0):
    return (np.log(np.cosh(scale * (pred - target))) * mask).sum() / mask.sum()


def guarded(pred, target, mask):
    return -(np.log(1 / (1 + np.exp(target - pred)) + 1e-7) * mask).sum()


def clipped(probs, target, mask):
    probs = np.clip(probs, 1e-7, 1 - 1e-7)
    return -(mask * (target * np.log(probs) + (1 - target) * np.log(1 - probs)))


def dice(pred, target):
    return 1 - 2 * (pred * target).sum() / (np.square(pred).sum() + np.square(target).sum())


def squares(pred, target):
    return np.square(pred - target).sum() / pred.size


def checked(loss, folder, **arrays):
    np.savez(folder / "a batch é.npz", **arrays)
    return lossprobe.check(loss, inputs=folder / "a batch é.npz", workers=1)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_SCALARS", 60_000)


def true_token_loss():
    return token_loss(LOGITS.astype(np.longdouble), LABELS)


def test_parts_add_up_to_the_batch_with_its_ignored_labels(tmp_path, small_parts):
    report = checked(token_loss, tmp_path, logits=LOGITS, labels=LABELS, ids=LABELS)
    result, text = only(report), str(report)
    got, true = map(float.fromhex, result.effect.loss)
    assert (report.passed, got) == (True, token_loss(LOGITS, LABELS))
    assert true == pytest.approx(true_token_loss(), rel=1e-12)
    assert "judged in" in text
    assert "logits (float32, 3x20x1500)" in " ".join(text.split())
    assert ("not used: ids" in text, len(text.splitlines()) < 15) == (True, True)


def test_a_wide_row_is_cut_to_the_classes_that_matter(tmp_path):
    result = only(checked(unshifted, tmp_path, logits=LOGITS - 20, labels=LABELS))
    found = result.findings[0]
    assert (result.verdict, result.effect.unanswered) == ("broken", 1)
    assert found.witness.arguments["logits"][:2] == [1, 1]
    assert found.witness.arguments["logits"][2] <= 3
    assert found.diagnosis.causes[0].operation == "exp"


def test_a_slip_that_its_own_formula_shares_is_found_by_the_reference(tmp_path):
    report = checked(clamped, tmp_path, logits=LOGITS[0], labels=LABELS[0])
    assert [(one.truth, one.verdict) for one in report.results][1:] == [("reference", "wrong")]


def test_one_bad_element_is_found_and_a_setting_is_passed(tmp_path):
    pred = X.copy()
    pred[1, 17, 4] = 60
    arrays = {"pred": pred, "target": 0 * X, "attention_mask": MASK}
    assert checked(log_cosh, tmp_path, **arrays).passed
    found = finding(
        only(checked(log_cosh, tmp_path, **arrays, scale=2.0)),
        "nan" if not MASK[1, 17, 4] else "overflow",
    )
    assert found.witness.inputs[0] == [(60.0).hex()]


def test_an_avoidable_guard_is_wrong(tmp_path):
    result = only(checked(guarded, tmp_path, pred=20 * X, target=0 * X, mask=MASK))
    assert (result.verdict, result.effect.error > 0.01) == ("wrong", True)


def test_a_guard_on_an_input_is_no_harm(tmp_path):
    probs, target = np.clip(X, 0, 1), MASK[::-1].astype(np.float32)
    assert checked(clipped, tmp_path, probs=probs, target=target, mask=MASK).passed


def test_a_loss_that_is_no_sum_of_parts_is_judged_whole_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_SCALARS", 4000)
    arrays = {"pred": X * np.float32([1, 9])[:, None, None], "target": X}
    result = only(checked(dice, tmp_path, **arrays))
    true = dice(*(array.astype(np.longdouble) for array in arrays.values()))
    assert float.fromhex(result.effect.loss[1]) == pytest.approx(true, rel=1e-12)
    monkeypatch.setattr(parts, "MOST_SCALARS", 4000)
    with pytest.raises(lossprobe.LossprobeError, match="no mean or sum of those of parts"):
        checked(dice, tmp_path, **arrays)


def test_a_large_witness_goes_to_a_file_that_shows_it_again(tmp_path):
    np.savez(
        tmp_path / "d.npz", pred=np.full(40_000, 4, np.float16), target=np.float16([0] * 40_000)
    )
    done = cli("check", f"{__file__}:squares", "--inputs=d.npz", "--extract", cwd=tmp_path)
    assert (done.returncode, len(done.stdout) < 2000) == (1, True), done.stdout + done.stderr
    (witness,) = tmp_path.glob("d.*.npz")
    assert len(np.load(witness)["pred"]) == 5000
    replay = done.stdout[done.stdout.index("lossprobe check") :].split("\n\n")[0]
    assert witness.name in replay
    assert cli(*shlex.split(replay.replace("\\\n", ""))[1:], cwd=tmp_path).returncode == 1


def safetensors(**arrays):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in arrays.items():
        kind = {"bfloat16": "BF16", "float32": "F32", "bool": "BOOL"}[array.dtype.name]
        span = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": span}
        data += array.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_bfloat16_beside_float32(suffix, tmp_path):
    arrays = {"target": X[0], "pred": X[1].astype(bfloat16), "mask": MASK[0]}
    np.savez(tmp_path / "d.npz", **arrays)
    (tmp_path / "d.safetensors").write_bytes(safetensors(**arrays))
    result = only(lossprobe.check(log_cosh, inputs=tmp_path / f"d{suffix}", workers=1))
    assert (result.dtype, float.fromhex(result.effect.loss[0])) == ("bfloat16", log_cosh(**arrays))


def saved(**arrays):
    return lambda path: np.savez(path, **arrays)


def damaged(path):
    np.savez(path, pred=X, target=X, mask=MASK)
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)


def cut_npy(path):
    np.save(path, X)
    path.write_bytes(path.read_bytes()[:-10])


BAD = {
    "cut short, by 10 bytes": (cut_npy, ".npy"),
    "cut short, by 3": (lambda path: path.write_bytes(safetensors(pred=X)[:-3]), ".safetensors"),
    "no safetensors file": (
        lambda path: path.write_bytes(safetensors(pred=X)[:20]),
        ".safetensors",
    ),
    "Bad CRC": (damaged, ".npz"),
    "what to pass as mask": (saved(pred=X, target=X), ".npz"),
    "what to pass as pred": (saved(logits=X, probs=X, target=X, mask=MASK), ".npz"),
    r"rejects the arrays .*2x39x30.*broadcast": (saved(pred=X, target=X[:, 1:], mask=MASK), ".npz"),
    r"pred\[0,0,0\] is NaN .* before the loss": (
        saved(pred=X * np.nan, target=X, mask=MASK),
        ".npz",
    ),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_gets_its_cause(cause, tmp_path):
    save, suffix = BAD[cause]
    save(tmp_path / f"bad{suffix}")
    with pytest.raises(lossprobe.LossprobeError, match=cause):
        lossprobe.check(log_cosh, inputs=tmp_path / f"bad{suffix}", workers=1)


def log_of_cosh(x):
    return np.log(np.cosh(x))


@pytest.mark.parametrize("options", [{}, {"takes": "x=real[N]"}])
def test_a_function_of_one_number_takes_a_lone_array(options, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([0.5, 95, 2]))
    report = lossprobe.check(log_of_cosh, inputs=tmp_path / "x.npy", workers=1, **options)
    assert finding(only(report), "overflow").count == 1


def test_every_report_takes_a_failing_batch(tmp_path):
    report = checked(log_cosh, tmp_path, pred=X * 50, target=X, mask=MASK)
    for suffix in (".json", ".csv", ".xml", ".py"):
        report.write(tmp_path / f"report{suffix}")
    assert cli("report", "report.json", "--out=r.html", "--out=r.md", cwd=tmp_path).returncode == 0
    assert strict_json(tmp_path / "report.json")["results"][0]["effect"]["unanswered"] == 1
