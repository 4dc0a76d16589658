"""`watch` and `--inputs` on distilgpt2, which is fetched from the Hugging Face hub."""

import contextlib
import copy
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
import transformers
from stopwatch import best, lossprobe, process

from helpers import ROOT, cli, command
from lossprobe import watch

MODEL, TOKENS, STEPS = "distilbert/distilgpt2", 128, 7


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()  # no dropout


@pytest.fixture(scope="module")
def tokens():
    """Rows of the manual's text, each one token longer than the model's input."""
    text = "".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
    ids = transformers.AutoTokenizer.from_pretrained(MODEL)(text[:20_000]).input_ids
    return torch.tensor(ids[: 10 * (TOKENS + 1)]).reshape(10, -1)


def test_watching_adds_little_to_a_step(model, tokens, note, tmp_path):
    """Steps vary by more than watching costs, so that is timed on the loss and its gradient."""
    plain = torch.nn.functional.cross_entropy
    losses, runs, steps = (plain, watch(plain, save=tmp_path / "call.npz")), [], []
    for loss in losses:
        trained, values, times = copy.deepcopy(model), [], []
        optimizer = torch.optim.AdamW(trained.parameters(), 1e-5)
        for row in tokens[:STEPS]:
            start = time.perf_counter()
            value = loss(trained(row[None, :-1]).logits[0], row[1:])
            value.backward()
            optimizer.step()
            optimizer.zero_grad()
            times.append(time.perf_counter() - start)
            values.append(value.item())
        runs.append(values)
        steps.append(statistics.median(times))
    logits = model(tokens[:1, :-1]).logits[0].detach().requires_grad_()

    def alone(loss):
        return best(lambda: torch.autograd.grad(loss(logits, tokens[0, 1:]), logits), 1)

    # In both orders, since the second call of a pair finds the memory of the first.
    pairs = [[*map(alone, (*losses, *losses[::-1]))] for _ in range(30)]
    added = statistics.median((b + c - a - d) / 2 for a, b, c, d in pairs)
    note(f"a step takes {steps[0] * 1e3:.0f} ms, and watched {steps[1] * 1e3:.0f} ms")
    note(f"watching adds {added * 1e3:.1f} ms, or {added / steps[0]:.2%} (2%)")
    assert runs[0] == runs[1]
    assert added <= 0.02 * steps[0]


def peak_of_all(arguments):
    """The most memory that a process and its workers hold together, in MB; shared pages once."""
    peak = 0
    with psutil.Popen(arguments, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = child, *child.children(recursive=True)
                peak = max(peak, sum(one.memory_full_info().pss for one in family))
            time.sleep(0.1)
    assert child.returncode == 0
    return peak / 2**20


def test_a_batch_of_logits_against_a_script(model, tokens, note, tmp_path):
    small, large = tmp_path / "small.npz", tmp_path / "large.npz"
    with torch.no_grad():
        logits, labels = model(tokens[:10, :-1]).logits.numpy(), tokens[:10, 1:].numpy().copy()
    labels[:, :4] = -100
    np.savez(small, logits=logits[0], labels=labels[0])
    np.savez(large, logits=logits.reshape(-1, logits.shape[-1]), labels=labels.ravel())
    check, script = (
        ("check", "torch.nn:CrossEntropyLoss"),
        Path(__file__).with_name("plain_cross_entropy.py"),
    )
    done = cli(*check, "--inputs", small)
    lines = len(done.stdout.splitlines())
    plain = best(lambda: process([sys.executable, script, small]))
    ours = best(lambda: lossprobe(*check, "--inputs", small))
    start = time.perf_counter()
    megabytes = peak_of_all(command(*check, "--inputs", large))  # which slows it a little
    tenfold, allowed = time.perf_counter() - start, large.stat().st_size / 2**20 + 1024
    note(f"{lines} lines (40); {ours:.1f} s, {ours / plain:.1f} x the script at {plain:.1f} s (3)")
    note(f"ten times the tokens: {tenfold / ours:.1f} x (11), {megabytes:.0f} MB ({allowed:.0f})")
    assert (done.returncode, lines <= 40, ours <= 3 * plain) == (0, True, True)
    assert (tenfold <= 11 * ours, megabytes <= allowed) == (True, True)
