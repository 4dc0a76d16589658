"""What is too large is refused, and what is too slow gets less effort."""

import time

import numpy as np
import pytest

import lossprobe
from helpers import case_for, only
from lossprobe.measure import pace
from lossprobe.scanning import files


def careful(x, z):
    return z * np.logaddexp(0, -x) + (1 - z) * np.logaddexp(0, x)


def test_fixed_axes_that_are_too_large_together():
    with pytest.raises(lossprobe.LossprobeError, match="gives x over 1,048,576 entries"):
        lossprobe.check(careful, takes="x=real[100000,100000]")


@pytest.mark.slow
def test_a_graph_that_is_too_large_is_no_pass():
    def loss(pred):
        return np.sum(np.abs(pred[:, None] - pred))

    with pytest.raises(lossprobe.LossprobeError, match="graph is too large"):
        lossprobe.check(loss, takes="pred=real(-1:1)[7000]", dtype="float32", points=1)


def test_too_many_files(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_FILES", 2)
    for name in "abc":
        (tmp_path / f"{name}.py").touch()
    with pytest.raises(lossprobe.LossprobeError, match="over 2 Python files"):
        lossprobe.scan(tmp_path)


@pytest.mark.parametrize(
    ("a_call", "a_point", "affordable"),
    [(0, 1e-6, np.inf), (0.3, 0, np.inf), (0, 1e-3, 1 << 14), (0, 1, 1 << 10)],
)
def test_the_points_that_there_is_time_for(a_call, a_point, affordable, monkeypatch):
    monkeypatch.setattr(pace.Pace, "_timed", lambda _, size: (size, a_call + size * a_point))
    assert pace.Pace(case_for(careful), 1 << 20).run() == affordable


@pytest.mark.slow
def test_a_slow_loss_gets_fewer_points_says_so_and_is_still_caught():
    def loss(pred, target):
        time.sleep(0.003)  # so 2^15 calls could never fit
        return np.mean(np.log(np.cosh(pred - target)))

    takes = ["pred=real[N]", "target=real[N]"]
    result = only(lossprobe.check(loss, takes=takes, dtype="float32"))
    assert (result.verdict, result.points <= 1 << 12) == ("broken", True)
    assert any("its calls are slow" in remark for remark in result.remarks)
