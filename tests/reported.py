"""The publicly reported faults in losses of several tensors, under tests/cases."""

import json
from pathlib import Path

CASES = [
    {**case, "folder": folder}
    for folder in (Path(__file__).parent / "cases" / name for name in ("tensors", "more_tensors"))
    for case in json.loads((folder / "cases.json").read_text())
]


def example_of(case):
    import torch

    return {
        one["name"]: torch.tensor(one["value"], dtype=getattr(torch, one["dtype"]))
        for one in case["example"]
    }
