"""How far rounding the inputs once can move a result. An error within that is not material.

An input is taken as known to half an ULP, and a soft label to an ULP of 1, since z and 1 - z are
equally natural. Inputs of 0 and 1 are exact. A few digits are enough here, so rows use float64,
for the compiled oracle and for mpmath alike.
"""

import math
from typing import Any

import numpy as np

from lossprobe.scoring.example import Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Floats
from lossprobe.scoring.truth import exact_at
from lossprobe_references.precision import Real, context

# The references keep 128 bits, so a one-sided difference over 2^-60 of the room that an input has
# is good to about 60.
_STEP_BITS = 60
_LEAST_ROOM_BITS = 30  # or a tiny label's step would not show beside the value


def of_item(expected: Expected, item: Example, element: int | None, value: Real) -> Real:
    """`value` is the truth there."""
    if not item.is_scalar:
        return context().mpf(float(of_rows(expected, *item.block()).flat[element or 0]))
    mp, format, (x, *labels) = context(256), expected.format, item.inputs
    if not mp.isfinite(value) or not math.isfinite(x):
        return 0
    total, half_ulp = 0, 2.0**-format.precision
    low, high = expected.function.domain
    if x not in (0, 1) and low < x < high:
        step = mp.ldexp(min(abs(x), mp.fsub(x, low), mp.fsub(high, x)), -_STEP_BITS)
        slope = (exact_at(expected, mp.fadd(x, step, exact=True), *labels).value - value) / step
        total += abs(slope) * half_ulp * max(abs(x), format.smallest_normal)
    for z in (label for label in labels if 0 < label < 1):
        room = min(max(min(z, 1 - z), mp.ldexp(abs(value), -_LEAST_ROOM_BITS)), 1)
        step = mp.ldexp(room if z < 0.5 else -room, -_STEP_BITS)
        moved = exact_at(expected, x, mp.fadd(z, step, exact=True)).value
        total += abs((moved - value) / step) * 2 * half_ulp
    return total


def of_rows(expected: Expected, x: Floats, labels: Floats) -> Floats:
    """One for each row of a value, and for each entry of a gradient."""
    of_function = _of_probabilities if expected.function.of_probabilities else _of_logits
    soft = np.where((labels > 0) & (labels < 1), 2.0, 0.0)  # in half ULPs of 1
    with np.errstate(all="ignore"):
        halves = of_function(expected.quantity, x, labels, soft)
        in_ulps = np.nan_to_num(halves * 2.0**-expected.format.precision, posinf=0)
    return np.asarray(in_ulps * nat(expected))


def nat(expected: Expected) -> float:
    """What one nat comes to in the candidate's own unit."""
    return expected.scale / math.log(dict(expected.params).get("base") or math.e)


def to_pole(x: Floats, labels: Floats) -> Floats:
    """For each row of probabilities, how near a labelled one comes to 0 or 1."""
    return np.asarray(np.where(labels > 0, np.minimum(x, 1 - x), 1).min(axis=1))


def _of_logits(quantity: str, x: Floats, labels: Floats, soft: Floats) -> Any:
    shifted = x - x.max(axis=1, keepdims=True)
    tails = np.exp(shifted)
    total = tails.sum(axis=1, keepdims=True)
    p, sizes = tails / total, np.where(np.isfinite(x), np.abs(x), 0)
    mass = labels.sum(axis=1, keepdims=True)
    if quantity == "value":
        by_label = np.where(soft > 0, soft * (np.log(total) - shifted), 0)
        return (sizes * np.abs(p * mass - labels) + by_label).sum(axis=1)
    weighted = sizes * p
    others = np.maximum(weighted.sum(axis=1, keepdims=True) - weighted, 0)
    return mass * p * (sizes * (1 - p) + others) + soft + p * soft.sum(axis=1, keepdims=True)


def _of_probabilities(quantity: str, y: Floats, labels: Floats, soft: Floats) -> Any:
    if quantity == "value":
        return (labels - np.where(soft > 0, soft * np.log(y), 0)).sum(axis=1)
    return (labels + soft) / y
