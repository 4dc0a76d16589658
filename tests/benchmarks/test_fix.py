"""Patches: how many faults go, how long a patch is, what it costs, and PyTensor beside it."""

import shutil
import statistics
import time

import mpmath
import numpy as np
import pytensor
import pytensor.tensor

import lossprobe
from formulas import FORMULAS, written
from reported import CASES, example_of


def pytensors_error(name):
    """In float32 ULPs, after its stabilising rewrites, where the formula has a finite value."""
    x = pytensor.tensor.fvector()
    with pytensor.config.change_flags(cxx="", floatX="float32"):
        function = pytensor.function([x], eval(FORMULAS[name], {"xp": pytensor.tensor, "x": x}))
    sizes = np.geomspace(1e-30, 1e4, 300)
    points, worst = np.float32([*sizes, *-sizes]), 0.0
    with np.errstate(all="ignore"), mpmath.workprec(40_000):
        for point, got in zip(points.tolist(), function(points).tolist(), strict=True):
            mpmath.mp.prec = 400 + int(3 * abs(point))
            true = eval(FORMULAS[name], {"xp": mpmath, "x": mpmath.mpf(point)})
            if not mpmath.im(true) and abs(true) < 3e38:
                error = float(abs(got - true)) / float(np.spacing(np.float32(abs(true))))
                worst = max(worst, error if np.isfinite(error) else np.inf)
    return worst


def test_eight_formulas_beside_pytensor(note, tmp_path):
    ours, theirs = [], []
    for name in FORMULAS:
        results = lossprobe.fix(written(name, "torch", tmp_path), dtype="float32").after.results
        ours.append(all(result.verdict == "accurate" for result in results))
        theirs.append(pytensors_error(name))
        errors = " and ".join(f"{result.max_ulp:.3g}" for result in results)
        note(f"{name}: {errors} ULP in value and gradient; PyTensor's value {theirs[-1]:.3g}")
    assert sum(ours) == len(FORMULAS) >= 2 * sum(error <= 10 for error in theirs)


def faults(run):
    """The kinds that fail, or else the kinds of hazard, by dtype and quantity."""
    found = [(result, one) for result in run.results for one in result.findings]
    return [
        {(result.quantity, one.kind) for result, one in found if is_counted(one)}
        for is_counted in (
            lambda one: one.sets_verdict and one.verdict != "lossy",
            lambda one: one.is_hazard,
        )
    ]


def test_the_reported_faults(note, tmp_path):
    gone, lines, costs, waits = {"tensors": 0, "more_tensors": 0}, [], [], []
    for at, case in enumerate(CASES):
        spec = f"{shutil.copy(case['folder'] / 'losses.py', tmp_path)}:{case['candidate']}"
        options, start = {"example": example_of(case), "points": 5000}, time.monotonic()
        patch = lossprobe.fix(spec, write=True, **options)
        took = time.monotonic() - start
        if at % 4 == 0:
            shutil.copy(case["folder"] / "losses.py", tmp_path)
            start = time.monotonic()
            lossprobe.compare(spec, **options)
            waits.append(took / (time.monotonic() - start))
        passes = bool(patch.diff) and not faults(patch.after)[0]
        note(
            f"{case['candidate']}: {'mended' if passes else 'partly' if patch.diff else 'no patch'}"
        )
        if passes:
            gone[case["folder"].name] += 1
            marks = [line[:2] for line in patch.diff.splitlines()]
            lines.append(max(sum(it[0] == sign != it[1:] for it in marks) for sign in "+-"))
            costs.append(patch.cost)
    medians = [statistics.median(figures) for figures in (lines, costs, waits)]
    note(f"{gone}; median {medians[0]} lines (5), {medians[1]:.2f} x the cost (1.5), ")
    note(f"{medians[2]:.1f} x the time of a check (3)")
    assert (gone["tensors"] >= 7, gone["more_tensors"] >= 9) == (True, True)
    assert (medians[0] <= 5, medians[1] <= 1.5, medians[2] <= 3) == (True, True, True)
