"""What a scan finds by reading, and what it leaves out."""

import json

import pytest

from helpers import cli
from lossprobe import LossprobeError
from lossprobe.scanning import files
from lossprobe.scanning.discover import discover

pytestmark = pytest.mark.quick
LOSS = "def my_loss(pred, target):\n    return pred - target\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return write


def specs(*targets, exclude=()):
    return [loss.spec for loss in discover(targets or ["."], exclude).losses]


def test_functions_classes_methods_factories_and_lambdas(write):
    write({"model.py": """
def dice_loss(pred, target): return pred
def plot_loss(history): return history
def _part_loss(pred, target): return pred
def train_loss(batch, model):
    model(batch).backward()
    return batch
def focal_loss(gamma=2):
    def inner(y_true, y_pred): return y_pred
    return inner
mse = lambda a, b: (a - b) ** 2
class BCEWithMargin:
    def forward(self, x, y): return x
class LossMeter:
    def __call__(self, x): return x
class VideoMAEModel:
    def forward(self, x): return x
    @staticmethod
    def kl_loss(mu, logvar): return mu
    @property
    def loss(self): return 1
"""})  # fmt: skip
    names = ["dice_loss", "focal_loss", "mse", "BCEWithMargin", "VideoMAEModel.kl_loss"]
    assert specs() == [f"model.py:{name}" for name in names]
    assert discover(["."]).losses[0].place == "model.py:2"


def test_in_a_file_of_losses_any_comparison_is_one(write):
    write({"losses.py": "def tversky(pred, target): return pred\ndef flatten(x): return x\n"})
    assert specs() == ["losses.py:tversky"]


def test_what_is_left_out(write):
    left_out = ["tests/a.py", "test_a.py", ".tox/a.py", "env/lib/a.py", "out/a.py", "src/gen_a.py"]
    write(dict.fromkeys([*left_out, "src/gen_kept.py", "src/old/a.py", "b.py"], LOSS))
    write({".gitignore": b"\xef\xbb\xbfout/\r\ngen_*\r\n", "src/.gitignore": "!gen_kept.py"})
    write({"env/pyvenv.cfg": "", ".git/HEAD": ""})
    assert specs() == ["b.py:my_loss", "src/gen_kept.py:my_loss", "src/old/a.py:my_loss"]
    assert specs("src", exclude=["old"]) == ["src/gen_kept.py:my_loss"]
    assert specs(exclude=["src/", "c.py:*"]) == ["b.py:my_loss"]
    assert specs("out", "tests") == ["out/a.py:my_loss", "tests/a.py:my_loss"]


def test_files_as_people_save_them_and_one_that_does_not_parse(write):
    cells = [{"cell_type": "code", "source": text} for text in ("%pip install x", LOSS)]
    write({"mes données/é.py": LOSS.replace("\n", "\r\n").encode("utf-8-sig")})
    write({"n.ipynb": json.dumps({"cells": cells}), "old.py": "def loss(a, b):\n  print a\n"})
    found = discover(["."])
    assert [loss.place for loss in found.losses] == ["mes données/é.py:1", "n.ipynb[cell 2]:1"]
    assert [skipped.candidate for skipped in found.unread] == ["old.py"]


def test_a_package_is_read_and_not_imported(write):
    write({"site/pack/__init__.py": "raise SystemExit", "site/pack/inner/losses.py": LOSS})
    write({"site/pack/api/__init__.py": "from pack.inner.losses import my_loss as my_loss"})
    for target in ("pack", "pack.inner.losses", "pack.api"):
        done = cli("scan", "--list", target, env={"PYTHONPATH": "site"})
        assert done.stdout.split() == ["pack.inner.losses:my_loss", "pack/inner/losses.py:1"]


def test_errors(write, monkeypatch):
    write({"a.py": "x = 1", "b.py": "", "notes.txt": ""})
    for target, cause in [
        (".", "no loss was found"),
        ("nowhere", "no file"),
        ("notes.txt", "no .py"),
    ]:
        with pytest.raises(LossprobeError, match=cause):
            discover([target])
    monkeypatch.setattr(files, "MOST_FILES", 1)
    with pytest.raises(LossprobeError, match="scan a part"):
        discover(["."])
