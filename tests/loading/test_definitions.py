"""A loss that is picked out of a script or notebook is the one that runs there, or is refused."""

import ast
import json

import pytest

from lossprobe.errors import LossprobeError
from lossprobe.loading.cells import notebook_cells
from lossprobe.loading.definitions import definitions_for

pytestmark = pytest.mark.quick

START = "cfg = {'cap': 1}\nCAP = 1\ndef loss():\n    return cfg['cap'] * CAP"


def extracted(tmp_path, *sources):
    cells = [{"cell_type": "code", "source": each} for each in (START, *sources)]
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": cells}))
    scope = {}
    for label, body in definitions_for("loss", notebook_cells(tmp_path / "n.ipynb")):
        exec(compile(ast.Module(body, []), label, "exec"), scope)
    return scope["loss"]()


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("cfg.update(cap=2)", 2),
        ("alias = cfg\nalias['cap'] = 2", 2),
        ("%%time\nCAP = 2", 2),
        ("%time CAP = 2", 2),
        ("!pip install a \\\n  b\nCAP = 2", 2),
        ("held = cfg\ndef loss():\n    return held['cap']\ncfg['cap'] = 2", 2),
        ("!pip install a \\\r\n  b\r\nCAP = 2\r\n", 2),
        ("%%bash\nCAP=2", 1),
        ("print(cfg)\nrate = cfg.get('rate')\nmodel.fit(loss)", 1),
        ("def train(cfg):\n    CAP = 3\n    return cfg['cap']\ntrain(cfg)", 1),
        ("half written (", 1),
        ("if __name__ == '__main__':\n    loss = train(loss)", 1),
    ],
)
def test_what_can_be_followed_is(cell, value, tmp_path):
    assert extracted(tmp_path, cell) == value


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("def tune():\n    global CAP\n    CAP = 2\ntune()", "CAP by tune"),
        ("def tune(it):\n    it['cap'] = 2\ndef main():\n    tune(cfg)\nmain()", "cfg by main"),
        ("from settings import load\nload(cfg)", "what load\\(\\) does to cfg"),
        ("cfg.merge_from_file('a.yaml')", "does to cfg"),
        ("for cap in (1, 2):\n    cfg['cap'] = cap", "the loop"),
        ("if __name__ == '__main__':\n    CAP = 2", "CAP in the main block"),
        ("def loss():\n    return (", "does not parse"),
        ("%run overrides.py", "a magic"),
        ("CAP = %env CAP", "a magic"),
        ("globals().update(CAP=2)", "globals"),
    ],
)
def test_what_cannot_is_refused_with_its_place(cell, cause, tmp_path):
    with pytest.raises(LossprobeError, match=rf"{cause}.* at .*\[cell 2\] line \d"):
        extracted(tmp_path, cell)
