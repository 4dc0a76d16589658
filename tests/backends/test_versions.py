"""A framework that is too old is named, by each way in."""

import sys
from types import SimpleNamespace

import pytest

import lossprobe
from helpers import cli


@pytest.fixture
def old_torch(tmp_path):
    (tmp_path / "torch.py").write_text('__version__ = "2.8.1+cpu"')
    return tmp_path


def test_a_check(old_torch):
    done = cli("check", "naive", "--library=torch", env={"PYTHONPATH": str(old_torch)})
    assert done.returncode == 2
    assert "torch 2.8.1+cpu is not supported: install 2.9 or later" in done.stdout + done.stderr


def test_a_watched_loss(monkeypatch):
    old = type(sys)("torch")
    old.__version__, old.__spec__ = "2.8.1", sys.__spec__
    old.nn = SimpleNamespace(Module=dict)
    monkeypatch.setitem(sys.modules, "torch", old)
    with pytest.raises(lossprobe.LossprobeError, match=r"install 2\.9 or later"):
        lossprobe.watch(abs)
