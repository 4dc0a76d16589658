"""`scan`, as a whole process."""

import ast
import sys
import time
import warnings

from stopwatch import best, lossprobe, process

from helpers import TESTS
from lossprobe.scanning.discover import discover
from lossprobe.scanning.files import files_of

FIFTY = "timm.loss", "torch.nn.modules.loss", TESTS / "cases" / "planted" / "torch_style.py"
LEFT_OUT = "*Sound*", "[a-p]*_sound_loss", "*.gan_sound_loss"


def test_fifty_torch_losses(note):
    count = len(discover([*map(str, FIFTY)], LEFT_OUT).losses)
    importing, start = (
        best(lambda: process([sys.executable, "-c", "import torch"])),
        time.monotonic(),
    )
    megabytes = lossprobe("scan", *FIFTY, *(f"--exclude={pattern}" for pattern in LEFT_OUT))
    took = time.monotonic() - start
    ratio = took / importing * 50 / count
    note(f"{count} losses in {took:.0f} s and {megabytes:.0f} MB; import torch {importing:.1f} s")
    note(f"{ratio:.0f} x import torch for 50 losses (40)")
    assert ratio <= 40


def test_discovery_against_parsing(note):
    def parse():
        with warnings.catch_warnings(action="ignore"):
            for file in files_of("transformers"):
                ast.parse(file.path.read_bytes())

    ratio = best(lambda: discover(["transformers"]), 1) / best(parse, 1)
    note(f"{ratio:.2f} of the time that ast takes (2)")
    assert ratio <= 2
