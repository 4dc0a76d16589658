"""mpmath's score of one output, which every reported figure goes through."""

import math
from typing import Any, NamedTuple

import numpy as np

from lossprobe.errors import Undecided
from lossprobe.scoring import allowances
from lossprobe.scoring.example import Example, coordinates_of, telltales
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.kinds import Kind, classify, harm
from lossprobe.scoring.truth import exact_of
from lossprobe_references.formats import FLOAT64
from lossprobe_references.precision import Exact, Real, context


class Score(NamedTuple):
    """How one output compares with the truth."""

    kind: Kind
    error: float
    """In ULPs; 0 where the output, or a scalar input, is not finite."""
    exact: Real
    ulp: Real = math.nan


def judge(
    expected: Expected,
    example: Example,
    got: float,
    element: int | None = None,
    reduction: str = "none",
) -> Score:
    mp, format = context(), expected.format
    x, label = coordinates_of(expected.function, example)
    if not example.is_scalar:
        row = np.array(example.values[:1])
        x = float(telltales(row)[0])
        if example.batch is None and math.isinf(x) and without_value(row)[0]:
            return Score(Kind.CAPPED if math.isfinite(got) else Kind.UNDEFINED, 0.0, mp.nan)
    exact, ulp, error, harmful = Exact(mp.nan, mp.nan), mp.nan, 0.0, 0.0
    try:
        if not math.isnan(x):
            exact = exact_of(expected, example, element, reduction)
            ulp = format.ulp(exact.magnitude)
            error = format.error(got, exact.value, exact.magnitude) if math.isfinite(got) else 0.0
        if error > expected.budget and mp.isfinite(exact.value):
            divisor = example.batch if example.batch and reduction == "mean" else 1
            harmful = _harm(expected, example, element, divisor, got, exact.value, error)
    except Undecided:
        return Score(Kind.UNDECIDED, 0.0, mp.nan)
    limits = expected.limits
    if example.batch is not None and reduction == "sum":
        limits = limits._replace(highest=limits.highest * example.batch)
    kind = classify(
        x,
        label,
        got,
        nearest=(format if format.overflows(exact.value) else FLOAT64).round(exact.value),
        error=error,
        harm=harmful,
        to_pole=_to_pole(expected, example) if expected.guard else 1.0,
        limits=limits,
        where=_where,
    )
    counted = math.isfinite(x) or not example.is_scalar
    return Score(Kind(kind), error if counted else 0.0, exact.value, ulp)


def _where(condition: bool, then: Any, otherwise: Any) -> Any:
    return then if condition else otherwise


def _harm(
    expected: Expected,
    example: Example,
    element: int | None,
    divisor: int,
    got: float,
    exact: Real,
    error: float,
) -> float:
    """A gradient is weighed for its own element or row, as if no mean had divided it."""
    miss = abs(got - exact)
    if example.batch is None:
        allowance = allowances.of_item(expected, example, element, exact)
    elif element is None:
        allowance = sum(
            count / divisor * allowances.of_item(expected, item, None, exact_of(expected, item)[0])
            for item, count in example.counts().items()
        )
    else:
        miss, exact = miss * divisor, exact * divisor
        allowance = allowances.of_item(expected, *example.item_with(element), exact)
    size = max(1, abs(exact))
    ulp = expected.format.ulp(size)
    return float(harm(error, miss / ulp, allowance / ulp, size / ulp, expected.limits, _where))


def _to_pole(expected: Expected, example: Example) -> float:
    labels = np.array(example.values[1:]) if expected.function.rows else np.ones(1)
    return float(allowances.to_pole(np.array(example.values[:1]), labels)[0])


def without_value(rows: Floats) -> Array:
    """The rows of logits that have no softmax: one with +inf, or with every class masked."""
    return np.asarray(np.isinf(rows.max(axis=1)))
