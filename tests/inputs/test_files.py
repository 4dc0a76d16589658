import pickle

import numpy as np
import pytest

import lossprobe
from helpers import finding, floats, only

pytestmark = pytest.mark.quick

LOGITS = np.tile(np.float32([0.5, -1.5, 30, 1]), 25_000)
LABELS = np.ones(len(LOGITS), np.int8)


def fields():
    array = np.zeros(len(LOGITS), [("labels", "i1"), ("logits", "f4")])
    array["logits"], array["labels"] = LOGITS, LABELS
    return array


SAVERS = {
    "named.npz": lambda path: np.savez(path, logits=LOGITS, labels=LABELS),
    "unnamed é.npz": lambda path: np.savez_compressed(path, LOGITS.reshape(-1, 1), LABELS > 0),
    "big-endian.npz": lambda path: np.savez(
        path, x=np.asfortranarray(LOGITS.reshape(-1, 4).astype(">f4")), y=LABELS.reshape(-1, 4)
    ),
    "columns.npy": lambda path: np.save(path, np.column_stack([LOGITS, LABELS])),
    "fields.npy": lambda path: np.save(path, fields()),
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_way_of_saving_gives_the_same_count(name, tmp_path):
    SAVERS[name](tmp_path / name)
    result = only(lossprobe.check("naive", inputs=tmp_path / name))
    assert (result.dtype, result.points) == ("float32", 100_000)
    assert floats(finding(result, "nan").witness.inputs) == (30, 1)
    assert "25,000 of the 100,000 points" in " ".join(result.remarks)


def test_rows_with_class_indices(tmp_path):
    np.savez(
        tmp_path / "rows.npz", logits=np.float32([[0, 1, 2], [200, 0, 0]] * 50), labels=[2, 0] * 50
    )
    result = only(lossprobe.check("naive", function="softmax-ce", inputs=tmp_path / "rows.npz"))
    assert (result.points, finding(result, "nan").count) == (100, 50)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


BAD = {
    "pickle": (lambda path: path.write_bytes(pickle.dumps(Trap(path.with_name("ran")))), ".npy"),
    "pickles are never": (
        lambda path: np.savez(path, logits=np.array([Trap(path.with_name("ran"))])),
        ".npz",
    ),
    "No such file": (lambda path: None, ".npy"),
    "complete .npz": (lambda path: path.write_bytes(b"PK\x03\x04 cut short"), ".npz"),
    "name the arrays": (lambda path: np.savez(path, a=LOGITS, b=LABELS), ".npz"),
    "X, w, y, and it is not clear": (
        lambda path: np.savez(path, X=LOGITS, w=LOGITS, y=LABELS),
        ".npz",
    ),
    "probs, labels, and it is not clear": (
        lambda path: np.savez(path, logits=LOGITS, probs=LOGITS, labels=LABELS),
        ".npz",
    ),
    "but bce-logits takes logits": (lambda path: np.savez(path, probs=LABELS, y=LABELS), ".npz"),
    "the labels first": (lambda path: np.savez(path, LABELS, LABELS / 2), ".npz"),
    "two classes": (lambda path: np.save(path, [[0.25, 0.75], [0.5, 0.5]]), ".npy"),
    "but labels": (lambda path: np.savez(path, logits=LOGITS, labels=LABELS[1:]), ".npz"),
    "label number 0 is -1": (lambda path: np.savez(path, logits=LOGITS, labels=-LABELS), ".npz"),
    "empty": (lambda path: np.save(path, LOGITS[:0]), ".npy"),
    "not real numbers": (lambda path: np.save(path, ["a"]), ".npy"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_and_never_unpickled(cause, tmp_path):
    save, suffix = BAD[cause]
    save(tmp_path / f"bad{suffix}")
    with pytest.raises(lossprobe.LossprobeError, match=cause):
        lossprobe.check("naive", inputs=tmp_path / f"bad{suffix}")
    assert not (tmp_path / "ran").exists()
