"""mpmath's ruling on one point, which every reported figure goes through."""

import math
from typing import NamedTuple

from lossprobe.errors import InternalError
from lossprobe.scoring.floats import Floats
from lossprobe.scoring.kinds import DOUBTFUL, Kind, classify
from lossprobe.scoring.tally import Group
from lossprobe.scoring.target import Target
from lossprobe.scoring.truth import exact_at, exact_of_group, label_leverage
from lossprobe.scoring.user_reference import Undecided
from lossprobe_references.formats import FLOAT64
from lossprobe_references.precision import Exact, Real, context

ORACLE_BOUND = 0.001
"""ULPs of the tested format by which the compiled oracle may differ from mpmath."""
# A large error is itself a float64 and carries the oracle's relative error.
RELATIVE_BOUND = 2.0**-34


class Ruling(NamedTuple):
    kind: Kind
    error: float
    """In ULPs; 0 where the input or the output is not finite."""
    exact: Real
    ulp: Real = math.nan


def judge(
    target: Target,
    x: float,
    z: float,
    got: float,
    group: Group | None = None,
    reduction: str = "none",
) -> Ruling:
    mp, format = context(), target.format
    if group is not None:
        x = telltale(group.xs)
    try:
        if math.isnan(x):
            exact = Exact(mp.nan, mp.nan)
        elif group is None:
            exact = exact_at(target, x, z)
        else:
            exact = exact_of_group(target, group, reduction)
        error = coarse_error = 0.0
        if math.isfinite(got) and not math.isnan(x):
            error = format.error(got, exact.value, exact.magnitude)
        if error > target.budget:
            scale = max(1, exact.magnitude)
            if group is None and 0 < z < 1 and mp.isfinite(exact.value) and math.isfinite(x):
                scale = max(scale, label_leverage(target, x, z, exact.value))
            coarse_error = format.error(got, exact.value, scale)
    except Undecided:
        return Ruling(Kind.UNDECIDED, 0.0, mp.nan)
    ulp = mp.nan if math.isnan(x) else format.ulp(exact.magnitude)
    limits = target.limits
    if group is not None and group.batch is not None and reduction == "sum":
        limits = limits._replace(highest=limits.highest * group.batch)
    kind = classify(
        x,
        z,
        got,
        nearest=(format if format.overflows(exact.value) else FLOAT64).round(exact.value),
        error=error,
        coarse_error=coarse_error,
        limits=limits,
        where=lambda condition, then, otherwise: then if condition else otherwise,
    )
    return Ruling(Kind(kind), error if math.isfinite(x) else 0.0, exact.value, ulp)


def telltale(xs: tuple[float, ...] | Floats) -> float:
    """The one entry of a row that `classify` must see: a NaN, an infinity, else the smallest."""
    return min(xs, key=lambda x: -2 if x != x else -1 if math.isinf(x) else abs(x) or math.inf)


def cross_examine(target: Target, inputs: object, code: int, error: float, ruling: Ruling) -> None:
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
        raise InternalError(
            f"self-check failed for the {target.quantity} of {target.function.name} in "
            f"{target.format.name} at {str(inputs)[:200]}: the compiled oracle says "
            f"{Kind(kind).label} at {error!r} ULP, mpmath says {ruling.kind.label} at "
            f"{ruling.error!r} ULP. This is a fault in lossprobe, not in the candidate."
        )
