"""Each reported fault is found from an ordinary example, and its control is not blamed."""

import math
import runpy

import mpmath
import numpy as np
import pytest
import torch

import lossprobe
from lossprobe_references.formats import FORMATS
from lossprobe_reports import numbers
from reported import CASES, example_of

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["candidate"])
HARMFUL = ("nan", "overflow", "wrong-value", "infinite-input", "undefined")


def judged(case, name):
    spec = f"{case['folder'] / 'losses.py'}:{name}"
    report = lossprobe.compare(spec, example=example_of(case), function="own", points=20_000)
    assert not report.run.errors
    assert [(one.quantity, one.truth) for one in report.results] == [
        ("value", "own-formula"),
        ("grad", "own-formula"),
    ]
    return report


def arrays_of(witness):
    return {
        name: np.resize([*map(float.fromhex, numbers.expanded(entries))], shape)
        for (name, shape), entries in zip(witness.arguments.items(), witness.inputs, strict=True)
    }


def place_of(witness):
    name, _, index = witness.by.rstrip("]").partition("[")
    return name, tuple(int(at) for at in index.split(",") if at)


def called(case, name, witness):
    types = {key: tensor.dtype for key, tensor in example_of(case).items()}
    tensors = {key: torch.tensor(array).to(types[key]) for key, array in arrays_of(witness).items()}
    loss = runpy.run_path(str(case["folder"] / "losses.py"))[name]
    if not witness.by:
        return loss(**tensors).item()
    key, index = place_of(witness)
    tensors[key].requires_grad_()
    return torch.autograd.grad(loss(**tensors), tensors[key])[0][index].item()


def true_range(case, witness):
    """By the mpmath formula; for a gradient, from its slope on one side to that on the other."""
    formula = runpy.run_path(str(case["folder"] / "truths.py"))[case["candidate"]]
    whole = {one["name"] for one in case["example"] if one["dtype"] == "int64"}

    def value(step=0):
        arrays = {
            key: array.astype(int) if key in whole else np.frompyfunc(mpmath.mpf, 1, 1)(array)
            for key, array in arrays_of(witness).items()
        }
        if step:
            key, index = place_of(witness)
            arrays[key][index] += step
        return formula(*arrays.values())

    with mpmath.workprec(2000):
        steps = [mpmath.ldexp(side, -400) for side in (1, -1)] if witness.by else []
        ends = [(value(step) - value()) / step for step in steps] or [value()]
        ends = [float(end) for end in ends if not mpmath.im(end)]
    return min(ends), max(ends)


@each_case
def test_the_fault_is_found_and_each_failing_witness_recomputes(case):
    report, name = judged(case, case["candidate"]), case["candidate"]
    for result, found in report.failures:
        got, exact = called(case, name, found.witness), float(found.witness.exact)
        np.testing.assert_equal(got, float.fromhex(found.witness.got))
        low, high = true_range(case, found.witness)
        slack = max(1, abs(exact)) * 1e-6 + abs(exact) * 2.0 ** -FORMATS[result.dtype].precision
        assert low - slack <= exact <= high + slack, found.witness
        assert not abs(got - exact) <= 1e-3 * max(1, abs(exact))
    if report.passed:  # then as a hazard, at an input on which the control has an answer
        witnesses = [
            found.witness
            for result in report.results
            for found in result.findings
            if found.kind in HARMFUL
        ]
        assert any(
            not math.isfinite(called(case, name, one))
            and not math.isnan(control := called(case, case["fixed"], one))
            and control != called(case, name, one)
            for one in witnesses
        )


@each_case
def test_the_control_passes(case):
    report = judged(case, case["fixed"])
    assert report.passed, [(one.kind, one.replay) for _, one in report.failures]
