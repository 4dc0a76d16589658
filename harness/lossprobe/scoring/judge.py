"""mpmath's ruling on one point, which every reported figure goes through."""

import math
from typing import Any, NamedTuple

import numpy as np

from lossprobe.errors import SelfCheckError
from lossprobe.scoring import allowances
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.kinds import DOUBTFUL, Kind, classify, harm
from lossprobe.scoring.tally import Group
from lossprobe.scoring.truth import exact_at, exact_of_group, exact_of_item
from lossprobe.scoring.user_reference import Undecided
from lossprobe_references.formats import FLOAT64
from lossprobe_references.precision import Exact, Real, context

ORACLE_BOUND = 0.001
"""ULPs of the tested format by which the compiled oracle may differ from mpmath."""
# A large error is itself a float64 and carries the oracle's relative error.
RELATIVE_BOUND = 2.0**-34


class Score(NamedTuple):
    kind: Kind
    error: float
    """In ULPs; 0 where the output, or an input outside a row, is not finite."""
    exact: Real
    ulp: Real = math.nan


def judge(
    expected: Expected,
    x: float,
    z: float,
    got: float,
    group: Group | None = None,
    reduction: str = "none",
) -> Score:
    mp, format = context(), expected.format
    if group is not None:
        x = telltale(group.xs)
        if group.batch is None and math.isinf(x) and without_value(np.array([group.xs]))[0]:
            return Score(Kind.CAPPED if math.isfinite(got) else Kind.UNDEFINED, 0.0, mp.nan)
    try:
        if math.isnan(x):
            exact = Exact(mp.nan, mp.nan)
        elif group is None:
            exact = exact_at(expected, x, z)
        else:
            exact = exact_of_group(expected, group, reduction)
        error = harmful = 0.0
        if math.isfinite(got) and not math.isnan(x):
            error = format.error(got, exact.value, exact.magnitude)
        if error > expected.budget and mp.isfinite(exact.value):
            point = group or Group((x,), (z,))
            harmful = _harm(expected, point, got, exact.value, error, reduction)
    except Undecided:
        return Score(Kind.UNDECIDED, 0.0, mp.nan)
    ulp = mp.nan if math.isnan(x) else format.ulp(exact.magnitude)
    limits = expected.limits
    if group is not None and group.batch is not None and reduction == "sum":
        limits = limits._replace(highest=limits.highest * group.batch)
    kind = classify(
        x,
        z,
        got,
        nearest=(format if format.overflows(exact.value) else FLOAT64).round(exact.value),
        error=error,
        harm=harmful,
        to_pole=_to_pole(expected, group or Group((x,), (z,))) if expected.guard else 1.0,
        limits=limits,
        where=_where,
    )
    counted = math.isfinite(x) or group is not None
    return Score(Kind(kind), error if counted else 0.0, exact.value, ulp)


def _where(condition: bool, then: Any, otherwise: Any) -> Any:
    return then if condition else otherwise


def _harm(
    expected: Expected, point: Group, got: float, exact: Real, error: float, reduction: str
) -> float:
    """A gradient is weighed for its own element or row, as if no mean had divided it."""
    width, miss = expected.function.batch_width, abs(got - exact)
    divisor = point.batch if point.batch and reduction == "mean" else 1
    if point.batch is None:
        allowance = _allowance(expected, point, exact)
    elif point.element is None:
        counts = point.counts(width).items()
        allowance = sum(count * _allowance(expected, item) for item, count in counts) / divisor
    else:
        miss, exact = miss * divisor, exact * divisor
        allowance = _allowance(expected, point.item_of_element(width), exact)
    size = max(1, abs(exact))
    ulp = expected.format.ulp(size)
    return float(harm(error, miss / ulp, allowance / ulp, size / ulp, expected.limits, _where))


def _allowance(expected: Expected, item: Group, exact: Real | None = None) -> Real:
    if expected.function.rows:
        each = allowances.of_rows(expected, np.array([item.xs]), np.array([item.zs]))
        return context().mpf(float(each.flat[item.element or 0]))
    exact = exact_of_item(expected, item) if exact is None else exact
    return allowances.of_point(expected, item.xs[0], item.zs[0], exact)


def _to_pole(expected: Expected, point: Group) -> float:
    labels = np.array([point.zs]) if expected.function.rows else np.ones(1)
    return float(allowances.to_pole(np.array([point.xs]), labels)[0])


def without_value(rows: Floats) -> Array:
    """The rows of logits that have no softmax: one with +inf, or with every class masked."""
    return np.asarray(np.isinf(rows.max(axis=1)))


def telltale(xs: tuple[float, ...] | Floats) -> float:
    """The one entry of a row that `classify` must see: a NaN, an infinity, else the smallest."""
    return min(xs, key=lambda x: -2 if x != x else -1 if math.isinf(x) else abs(x) or math.inf)


def cross_examine(
    expected: Expected, inputs: object, code: int, error: float, ruling: Score
) -> None:
    """Stops the run unless the oracle's kind and error at a point stand up to mpmath's."""
    kind = code % DOUBTFUL
    allowed = ORACLE_BOUND + RELATIVE_BOUND * ruling.error
    # The oracle has no infinity, only a huge number, so only its kind is comparable there.
    same_error = abs(error - ruling.error) <= allowed or context().isinf(ruling.exact)
    if code >= DOUBTFUL:
        # Just below a power of two the oracle cannot tell the binade, and takes the upper one.
        agree = same_error or abs(2 * error - ruling.error) <= 2 * allowed
    else:
        agree = same_error and kind == ruling.kind
    if not agree:
        raise SelfCheckError(
            f"self-check failed for the {expected.quantity} of {expected.function.name} in "
            f"{expected.format.name} at {str(inputs)[:200]}: the compiled oracle says "
            f"{Kind(kind).label} at {error!r} ULP, mpmath says {ruling.kind.label} at "
            f"{ruling.error!r} ULP. This is a fault in lossprobe, not in the candidate."
        )
