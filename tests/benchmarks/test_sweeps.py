"""Exhaustive float32 sweeps, against a NumPy script and against the candidate alone."""

import numpy as np
import numpy_sweep
import pytest
from stopwatch import best, lossprobe

from helpers import case_for
from lossprobe.catalog.functions import FUNCTIONS
from lossprobe.measure.sweep import SPAN, Sweep
from lossprobe.scoring.tally import Tally

SWEEP = ("--dtype=float32", "--labels=1", "--exhaustive", "--workers=2")


@pytest.mark.parametrize(
    "candidate",
    ["tf-formula", f"{numpy_sweep.__file__}:tf_formula", "naive"],
    ids=["built-in", "plugin", "naive"],
)
def test_whole_process_on_two_cores(candidate, seconds, note):
    lossprobe("check", candidate, *SWEEP, "--logits=1:2")  # fills the compile cache
    memory = []
    ours = seconds(
        lambda: memory.append(lossprobe("check", candidate, *SWEEP)), rounds=2, warm=False
    )
    script = numpy_sweep.sweep_seconds(numpy_sweep.score)
    alone = numpy_sweep.sweep_seconds(numpy_sweep.tf_formula) / 2
    note(f"{ours / alone:.2f} of the TensorFlow formula alone on two cores (goal 1.3)")
    note(
        f"{ours:.1f} s, {script / ours:.1f} times as fast as the script (6), {max(memory):.0f} MB "
        "(500)"
    )
    assert script / ours >= 6
    assert max(memory) < 500


def sigmoid(x):
    tail = np.exp(-np.abs(x))
    return np.where(x < 0, tail, 1) / (1 + tail)


def slope(x):
    tail = np.exp(-np.abs(x))
    return tail / (1 + tail) ** 2


def softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def gradient(x, z):
    tail = np.exp(-np.abs(x))
    return (np.where(x < 0, tail, 1) * (1 - z) - np.where(x < 0, 1, tail) * z) / (1 + tail)


def focal_grad(x, _):
    miss = sigmoid(-x)
    return -(miss**2) * (miss + 2 * softplus(-x) * sigmoid(x))


def focal_hess(x, _):
    miss, hit = sigmoid(-x), sigmoid(x)
    return miss**2 * hit * (5 * miss + softplus(-x) * (4 * hit - 2 * miss))


# At label 1. Each serves as the float32 candidate, and in float64 as the script's truth.
FORMULAS = {
    "bce-logits": (numpy_sweep.tf_formula, gradient, lambda x, _: slope(x)),
    "bce-probs": (lambda p, z: -z * np.log(p), lambda p, z: -z / p, lambda p, z: z / p / p),
    "sigmoid": (sigmoid, slope, lambda x: -slope(x) * np.tanh(x / 2)),
    "log-sigmoid": (lambda x: -softplus(-x), lambda x: sigmoid(-x), lambda x: -slope(x)),
    "softplus": (softplus, sigmoid, slope),
    "focal": (lambda x, _: sigmoid(-x) ** 2 * softplus(-x), focal_grad, focal_hess),
}


def sweep(case, end):
    tally = Tally()
    for first in range(0, end, SPAN):
        tally.absorb(Sweep(case, case.held(1.0), first, min(SPAN, end - first)).run())
    return tally


def script_seconds(visit, end):
    """As numpy_sweep.py does it: one block in 64."""
    offsets, labels = (
        np.arange(numpy_sweep.BLOCK, dtype=np.uint32),
        np.ones(numpy_sweep.BLOCK, np.float32),
    )
    firsts = range(0, end, 64 * numpy_sweep.BLOCK)
    return 64 * best(
        lambda: [visit((offsets + first).view(np.float32), labels) and None for first in firsts], 2
    )


@pytest.mark.parametrize("quantity", ["value", "grad", "hess"])
@pytest.mark.parametrize("name", FORMULAS)
def test_each_function_on_one_core(name, quantity, seconds, note):
    function = FUNCTIONS[name]
    formula = FORMULAS[name][function.quantities.index(quantity)]
    case, end = (
        case_for(formula, function=function, quantity=quantity),
        0x3F800001 if name == "bce-probs" else 1 << 32,
    )

    def call(x, z):
        return formula(*(x, z)[: 1 + function.labelled])

    def score(x, z):
        got, exact = call(x, z), call(x.astype(float), z.astype(float))
        ulps = np.abs(got - exact) / np.spacing(np.abs(exact.astype(np.float32)))
        return int(ulps.argmax()), bool(np.isfinite(got).all())

    sweep(case, SPAN)
    tallies = []
    ours = seconds(lambda: tallies.append(sweep(case, end)), rounds=1, warm=False)
    script, alone = script_seconds(score, end), script_seconds(lambda x, z: call(x, z).size, end)
    appeals = tallies[0].mpmath_points
    note(
        f"{script / ours:.1f} times as fast as a script (2), {ours / alone:.2f} of the candidate "
        f"alone, {appeals} to mpmath ({end // 100_000})"
    )
    assert script / ours >= 2
    assert appeals <= end / 100_000
    assert name != "bce-logits" or quantity == "hess" or ours / alone <= 1.5
