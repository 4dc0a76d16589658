"""The one rule that turns a measured point into a kind.

`classify` uses only comparisons, `&`, `|` and the `where` it is given, so the same lines run on
Python floats from mpmath and on the compiled oracle's vectors.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from lossprobe_reports.model import MATERIAL_SHARE, MATERIAL_ULPS


class Kind(IntEnum):
    OK = 0
    CLIPPED = 1  # the effect of a guard on a probability
    LOST_DIGITS = 2
    WRONG_VALUE = 3
    OUT_OF_RANGE = 4
    SWALLOWED_NAN = 5
    OVERFLOW = 6
    NAN = 7
    EXCEPTION = 8
    CRASH = 9
    HANG = 10
    FLUSH_TO_ZERO = 11
    INFINITE_INPUT = 12  # no answer at an infinite input, or at a masked class
    UNDEFINED = 13  # no answer where the truth is not finite either
    CAPPED = 14  # a finite answer there
    NON_MONOTONIC = 15
    LAYOUT_DEPENDENT = 16
    UNTESTED = 17  # among inputs that raise, crash or hang
    UNDECIDED = 18  # there is no true value that can be trusted
    HARMLESS = 19  # certainly not material, but the truth is not known to an ULP

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


SCORED = (Kind.OK, Kind.CLIPPED, Kind.LOST_DIGITS, Kind.WRONG_VALUE, Kind.OUT_OF_RANGE)
"""A finite output, not excused: the points behind the ULP figures."""
NO_ANSWER = (Kind.OVERFLOW, Kind.NAN, Kind.EXCEPTION, Kind.CRASH, Kind.HANG)
NO_LIMIT = (Kind.INFINITE_INPUT, Kind.UNDEFINED)
"""No answer where the input or the truth is not finite."""
FAILURES = (*SCORED[1:], Kind.SWALLOWED_NAN, *NO_ANSWER)
TESTED = (Kind.OK, *FAILURES, *NO_LIMIT, Kind.FLUSH_TO_ZERO, Kind.CAPPED, Kind.HARMLESS)
"""The kinds that count as points. The other notes come from trying a point again."""
UNMEASURED = (Kind.UNTESTED, Kind.UNDECIDED, Kind.HARMLESS)

DOUBTFUL = 32
"""Added to a kind when the oracle's own error could change it."""

_LAST_SCORED = int(max(SCORED))


def is_scored(code: int, got: float) -> bool:
    """Whether an output for a finite input counts towards the percentiles."""
    return code % DOUBTFUL <= _LAST_SCORED and abs(got) < math.inf


class Limits(NamedTuple):
    """What a format and a run allow, as floats or as vectors of them."""

    budget: Any
    lowest: Any
    highest: Any
    precision: Any
    smallest_normal: Any
    largest: Any
    flushed_below: Any
    """The smallest normal if the candidate's backend was seen to flush subnormals, else 0."""
    flush_error: Any
    """What such a backend may lose: a result just above that can still round to below it."""
    guard: Any
    """How far the candidate was seen to keep a probability from 0 and 1, else 0."""
    returned_ulps: Any
    """What a derivative may be off by as it is returned, before the rest is weighed."""


Where = Callable[[Any, Any, Any], Any]


def harm(error: Any, miss: Any, allowance: Any, size: Any, limits: Limits, where: Where) -> Any:
    """The miss as a multiple of the least that is material.

    `error` is in ULPs of the truth. `size` is max(1, |truth|), and `allowance` is what rounding the
    inputs once would explain; both are in ULPs of that size, as `miss` is.
    """
    share = size * MATERIAL_SHARE
    least = allowance + where(share > MATERIAL_ULPS, share, MATERIAL_ULPS)
    return miss / least * (1 - limits.returned_ulps / where(error > 1, error, 1))


def classify(
    x: Any,
    z: Any,
    got: Any,
    *,
    nearest: Any,
    error: Any,
    harm: Any,
    to_pole: Any,
    limits: Limits,
    where: Where,
) -> Any:
    """`nearest` is the truth as a float64, infinite where it overflows the tested format.

    `error` is in ULPs of the truth, and `to_pole` is a probability's distance from 0 or 1. Later
    lines overrule earlier ones.
    """
    kind = where(
        error > limits.budget, where(harm > 1, Kind.WRONG_VALUE, Kind.LOST_DIGITS), Kind.OK
    )
    miss = abs(got - nearest)
    # What is left of the miss after the budget's worth of ordinary rounding, times the error.
    excess = miss * (error - limits.budget)
    # A guard changes a term, and each of its derivatives, by at most 2 * guard / to_pole of its
    # size. At worst the term is lost whole, as a clamp's gradient is.
    guarded_share = where(to_pole > 2 * limits.guard, 2 * limits.guard, 1) / where(
        to_pole > 2 * limits.guard, to_pole, 1
    )
    beyond_rounding = miss * (1 - limits.budget / where(error > 1, error, 1))
    guarded = (limits.guard > 0) & (
        beyond_rounding <= guarded_share * where(abs(nearest) > 1, abs(nearest), 1)
    )
    kind = where((kind != Kind.OK) & guarded, Kind.CLIPPED, kind)
    kind = where((kind != Kind.OK) & (abs(nearest) == math.inf), Kind.CAPPED, kind)
    # Where a flushed term is one of two, the error grows smoothly from nothing. Excusing it only
    # past the budget would make the budget itself the reported maximum.
    blurred = (z > 0) & (z < 1) & (error >= 1)
    lost_subnormal = (got == 0) & (error >= 1) & (abs(nearest) < limits.smallest_normal)
    within_flush = (blurred & (miss < limits.flush_error)) | (
        (kind != Kind.OK) & (excess < limits.flushed_below * error)
    )
    kind = where(lost_subnormal | within_flush, Kind.FLUSH_TO_ZERO, kind)
    # An added epsilon takes a perfect prediction below zero, by itself as the format rounds it.
    impossible = where(miss < 4 * limits.guard, Kind.CLIPPED, Kind.OUT_OF_RANGE)
    kind = where((got < limits.lowest) | (got > limits.highest), impossible, kind)
    kind = where(abs(got) == math.inf, where(got == nearest, Kind.OK, Kind.OVERFLOW), kind)
    kind = where(got != got, Kind.NAN, kind)
    unanswered = (kind == Kind.OVERFLOW) | (kind == Kind.NAN)
    kind = where(unanswered & (abs(nearest) == math.inf), Kind.UNDEFINED, kind)

    # A backend that flushes reads a subnormal input as 0, and so answers another question.
    misread = ((x != 0) & (abs(x) < limits.flushed_below)) | ((z != 0) & (z < limits.flushed_below))
    kind = where(((kind != Kind.OK) | blurred) & misread, Kind.FLUSH_TO_ZERO, kind)
    kind = where(unanswered & (abs(x) == math.inf), Kind.INFINITE_INPUT, kind)
    return where(x != x, where(got != got, Kind.OK, Kind.SWALLOWED_NAN), kind)
