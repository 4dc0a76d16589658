"""Losses judged by their own formula, as whole processes."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from stopwatch import best, lossprobe, process

from helpers import TESTS
from reported import CASES

FLOAT32 = [case for case in CASES if case["dtype"] == "float32"]
SAMPLE = FLOAT32[::3]


def checked(case, folder):
    """Seconds, megabytes, and the examples whose value and gradient were both judged."""
    arrays = {one["name"]: np.array(one["value"], one["dtype"]) for one in case["example"]}
    np.savez(folder / "call.npz", **arrays)
    spec, start = f"{case['folder'] / 'losses.py'}:{case['candidate']}", time.monotonic()
    megabytes = lossprobe("check", spec, "--example=call.npz", "--out=r.json", cwd=folder)
    took, results = time.monotonic() - start, json.loads((folder / "r.json").read_text())["results"]
    return took, megabytes, min(one["points"] for one in results if one["truth"] == "own-formula")


def script_rate(case):
    arguments = [sys.executable, Path(__file__).with_name("hypothesis_check.py"), case["candidate"]]
    start = time.monotonic()
    printed = subprocess.check_output([*arguments, "5"], env={"PYTHONPATH": str(TESTS)}, text=True)
    return int(printed.split()[0]) / (time.monotonic() - start)


def test_against_a_hypothesis_script_and_the_import_of_torch(note, tmp_path):
    importing = best(lambda: process([sys.executable, "-c", "import torch"]))
    rates, waits, memory = [], [], []
    for case in SAMPLE:
        took, megabytes, examples = checked(case, tmp_path)
        rates.append(examples / took / script_rate(case))
        waits.append(took / importing)
        memory.append(megabytes)
        note(f"{case['candidate']}: {took:.1f} s, {megabytes:.0f} MB, {rates[-1]:.0f} x the script")
    rate, wait = statistics.median(rates), statistics.median(waits)
    note(
        f"median {rate:.0f} x the script (100), {wait:.1f} x import torch at {importing:.1f} s (5)"
    )
    assert (rate >= 100, wait <= 5, max(memory) < 1000) == (True, True, True)
