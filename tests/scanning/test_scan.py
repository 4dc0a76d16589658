"""`scan` on a small repository, through the command."""

import tomllib

import pytest

import lossprobe
from helpers import cli, strict_json

SOUND = """\
import numpy as np
def mse_loss(pred, target):
    return np.mean((pred - target) ** 2)
"""
FAULTY = """\
import numpy as np

def log_cosh_loss(pred, target):
    error = pred - target
    return np.mean(np.log(np.cosh(error)))
"""
SCRIPT = """\
import pathlib
import numpy as np
def l1_loss(pred, target):
    return np.abs(pred - target).mean()
for epoch in range(3):
    pathlib.Path("trained").touch()
    model.fit(epoch)
"""
FLAGS = "--workers=1", "--points=500"


def write(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_worst_first_then_the_unjudged_and_no_bad_file_stops_the_rest(tmp_path):
    write(tmp_path, {
        "a/losses.py": SOUND,
        "b/losses.py": FAULTY,
        "crash.py": "import os\nX = os._exit(3)\ndef my_loss(x, y): return x\n",
        "train.py": SCRIPT,
        "uses_train.py": "from train import l1_loss\ndef other_loss(x, y): return l1_loss(x, y)\n",
        "typo.py": "def typo_loss(pred, target): return nq.abs(pred - target)\n",
    })  # fmt: skip
    done = cli("scan", *FLAGS, "--out=r.sarif", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "trained").exists()) == (1, False)
    judged, unjudged, _ = done.stdout.split("\n\n")
    assert judged.split()[1:3] == [
        "log_cosh_loss",
        "b/losses.py:3",
    ]
    assert {line.split()[1] for line in judged.splitlines()[1:]} == {"mse_loss", "l1_loss"}
    for cause in ("exit status 3", "NameError: name 'nq'", "train.py, which starts training"):
        assert cause in unjudged
    sarif = strict_json(tmp_path / "r.sarif")
    (run,) = sarif["runs"]
    (error,) = (result for result in run["results"] if result["level"] == "error")
    assert error["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "b/losses.py"},
        "region": {"startLine": 5},
    }
    assert error["ruleId"] in {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert len(run["invocations"][0]["toolExecutionNotifications"]) == 3


@pytest.mark.parametrize(("flags", "status"), [((), 2), (("--exclude=model_loss",), 0)])
def test_what_is_not_judged_is_no_pass(flags, status, tmp_path):
    write(tmp_path, {"l.py": SOUND + "def model_loss(model, batch): return model(batch)\n"})
    assert cli("scan", *FLAGS, *flags, cwd=tmp_path).returncode == status


def test_one_file_does_not_change_the_arithmetic_of_the_next(tmp_path):
    patching = "import numpy\nnumpy.cosh = lambda x: x * x + 1\n" + SOUND
    write(tmp_path, {"a.py": patching, "b.py": FAULTY})
    report = lossprobe.scan(tmp_path, workers=1, points=500)
    assert report.results[-1].candidate.endswith("log_cosh_loss")
    assert report.results[-1].verdict == "broken"


@pytest.mark.slow
def test_init_gives_a_gate_that_fails_on_what_is_new(tmp_path):
    before = '# mine\r\n[project]\r\nname = "x"  # stays\r\n'
    write(tmp_path, {"l.py": FAULTY + SOUND, "train.py": SCRIPT})
    (tmp_path / "pyproject.toml").write_bytes(before.encode())
    done = cli("scan", "--init", *FLAGS, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    content = (tmp_path / "pyproject.toml").read_bytes().decode()
    assert content.startswith(before) and content.count("\n") == content.count("\r\n")
    assert len(tomllib.loads(content)["tool"]["lossprobe"]["candidates"]) == 3
    assert cli("check", "--workers=1", cwd=tmp_path).returncode == 0
    again = cli("scan", "--init", cwd=tmp_path)
    assert (again.returncode, "already" in again.stderr) == (2, True)
    write(
        tmp_path,
        {
            "l.py": FAULTY
            + SOUND.replace("(pred - target) ** 2", "np.log(np.exp(pred - target)) ** 2")
        },
    )
    assert cli("check", "l.py:mse_loss", "--workers=1", cwd=tmp_path).returncode == 1
    assert not (tmp_path / "trained").exists()
