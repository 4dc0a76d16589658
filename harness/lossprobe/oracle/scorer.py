"""Scores one vector of outputs against the oracle, in the loop that computed the truth."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from lossprobe.oracle.frame import Variable, unless_all
from lossprobe.oracle.lanes import Lanes, Mask
from lossprobe.oracle.number import where
from lossprobe.scoring.kinds import DOUBTFUL, Kind, Limits, classify
from lossprobe_references.formats import ERROR_CAP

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
    leverage: Callable[[], Any] | None,
    limits: Limits,
) -> tuple[Lanes, Lanes]:
    """The error in ULPs and the kind, plus DOUBTFUL where mpmath must decide."""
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
        scale = where((magnitude - 1).sign > 0, magnitude, 1)
        if leverage is not None:
            lever = abs(leverage())
            scale = where((z > 0) & (z < 1) & ((lever - scale).sign > 0), lever, scale)
        coarse_error = miss.in_ulps(scale, limits)
        headroom = (abs(exact) - limits.largest).in_ulps(exact.like(limits.largest), limits)
        finite = (abs(got) < math.inf) & (x == x)
        kind = classify(
            x,
            z,
            got,
            nearest=where(headroom >= 0.5, exact.sign * math.inf, exact.rounded()),
            error=where(finite, error, 0),
            coarse_error=coarse_error,
            limits=limits,
            where=where,
        )
        coarse_at_most = miss.in_ulps(scale, limits, nudge=-1)
        maybe_flushed = (got == 0) | ((limits.flushed_below > 0) & (z > 0) & (z < 1))
        close_call = (
            (abs(error - limits.budget) <= doubt)
            | ((coarse_error <= limits.budget + doubt) & (coarse_at_most >= limits.budget - doubt))
            | (maybe_flushed & (abs(error - 1) <= doubt))
        )
        flag = where(close_call, DOUBTFUL, where(sure_of_binade, 0, DOUBTFUL))
        flag = where(finite, flag, where(abs(headroom - 0.5) <= doubt, DOUBTFUL, 0))
        kinds.set(kind + where(x == x, flag, 0))
        errors.set(where(finite & (abs(x) < math.inf), error.at_most(ERROR_CAP), 0))
    return errors.get(), kinds.get()
