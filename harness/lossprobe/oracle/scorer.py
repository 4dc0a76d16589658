"""Scores one vector of outputs against the oracle, in the loop that computed the truth."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from lossprobe.oracle.frame import Variable, unless_all
from lossprobe.oracle.lanes import Lanes, Mask
from lossprobe.oracle.number import where
from lossprobe.scoring.kinds import DOUBTFUL, Kind, Limits, classify, harm
from lossprobe_references.formats import ERROR_CAP

# A material miss is over 1e-3 of the truth, so the oracle knows it to 2^-24 of itself.
_HARM_DOUBT = 2.0**-20

Setting = Callable[[int], Lanes]
"""Reads one entry of `kernels.settings`."""


def load_limits(setting: Setting) -> Limits:
    return Limits(*map(setting, range(len(Limits._fields))))


def sum_terms(result: Any) -> tuple[Any, Any]:
    """The value and magnitude of what a formula returned: a number, or a tuple of terms."""
    terms = result if isinstance(result, tuple) else (result,)
    return functools.reduce(operator.add, terms), functools.reduce(operator.add, map(abs, terms))


def within_range(got: Lanes, limits: Limits) -> Mask:
    """False for NaN and the infinities too."""
    lowest, highest = (
        limits.lowest.at_least(-limits.largest),
        limits.highest.at_most(limits.largest),
    )
    inside: Mask = (got >= lowest) & (got <= highest)
    return inside


def score(
    x: Lanes,
    z: Lanes,
    got: Lanes,
    truth: tuple[Any, Any],
    allowance: Callable[[], Any],
    limits: Limits,
    row_to_pole: Lanes | None = None,
) -> tuple[Lanes, Lanes]:
    """The error in ULPs and the kind, plus DOUBTFUL where mpmath must decide.

    `allowance` is called only for a vector with a fault in it. `row_to_pole` is given for rows.
    """
    exact, magnitude = truth
    miss = abs(exact - got)
    doubt = limits.precision.power_of_two() * exact.binade_doubt  # in ULPs
    error = miss.in_ulps(magnitude, limits)
    sure_of_binade = miss.in_ulps(magnitude, limits, nudge=-1) <= error + 2 * doubt
    plainly_fine = (
        (error < limits.budget - doubt)
        & sure_of_binade
        & within_range(got, limits)
        & (((got != 0) & (limits.flushed_below == 0)) | (error < 1 - doubt))
        & (abs(x) < math.inf)
    )
    errors, kinds = Variable(error), Variable(got.like(Kind.OK))
    with unless_all(plainly_fine):
        size = where((abs(exact) - 1).sign > 0, abs(exact), 1)
        finite = (abs(got) < math.inf) & (x == x)

        def harm_with(allowed: Any, nudge: int) -> Any:
            parts = (part.in_ulps(size, limits, nudge) for part in (miss, allowed, size))
            return harm(error, *parts, limits, where)  # type: ignore[call-arg]

        # Without the allowance first: it costs two more evaluations, and seldom matters.
        least, most = (Variable(harm_with(exact.like(0), nudge)) for nudge in (1, -1))
        with unless_all(where(finite, most.get(), 0) < 1 - _HARM_DOUBT):
            allowed = exact.like(allowance())
            least.set(harm_with(allowed, 1))
            most.set(harm_with(allowed, -1))
        headroom = (abs(exact) - limits.largest).in_ulps(exact.like(limits.largest), limits)
        kind = classify(
            x,
            z,
            got,
            nearest=where(headroom >= 0.5, exact.sign * math.inf, exact.rounded()),
            error=where(finite, error.at_most(ERROR_CAP), 0),
            harm=least.get(),
            to_pole=where(x < 0.5, x, 1 - x) if row_to_pole is None else row_to_pole,
            limits=limits,
            where=where,
        )
        maybe_flushed = (got == 0) | ((limits.flushed_below > 0) & (z > 0) & (z < 1))
        close_call = (
            (abs(error - limits.budget) <= doubt)
            | ((least.get() <= 1 + _HARM_DOUBT) & (most.get() >= 1 - _HARM_DOUBT))
            | (maybe_flushed & (abs(error - 1) <= doubt))
        )
        flag = where(close_call, DOUBTFUL, where(sure_of_binade, 0, DOUBTFUL))
        flag = where(finite, flag, 0)
        flag = where(abs(headroom - 0.5) <= doubt, DOUBTFUL, flag)
        kinds.set(kind + where(x == x, flag, 0))
        counted = finite & (abs(x) < math.inf) if row_to_pole is None else finite
        errors.set(where(counted, error.at_most(ERROR_CAP), 0))
    return errors.get(), kinds.get()
