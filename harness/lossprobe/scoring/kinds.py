"""The one rule that turns a measured point into a kind.

`classify` uses only comparisons, `&`, `|` and the `where` it is given, so the same lines run on
Python floats from mpmath and on the compiled oracle's vectors.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple


class Kind(IntEnum):
    OK = 0
    LOST_DIGITS = 1
    WRONG_VALUE = 2
    OUT_OF_RANGE = 3
    SWALLOWED_NAN = 4
    OVERFLOW = 5
    NAN = 6
    EXCEPTION = 7
    CRASH = 8
    HANG = 9
    FLUSH_TO_ZERO = 10
    INFINITE_INPUT = 11
    NON_MONOTONIC = 12
    LAYOUT_DEPENDENT = 13
    UNTESTED = 14  # among inputs that raise, crash or hang
    UNDECIDED = 15  # a user's reference gave no trustworthy value

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


SCORED = (Kind.OK, Kind.LOST_DIGITS, Kind.WRONG_VALUE, Kind.OUT_OF_RANGE)
"""A finite output for a finite input, not excused: the points behind the ULP figures."""
NO_ANSWER = (Kind.OVERFLOW, Kind.NAN, Kind.EXCEPTION, Kind.CRASH, Kind.HANG)
FAILURES = (*SCORED[1:], Kind.SWALLOWED_NAN, *NO_ANSWER)
TESTED = (Kind.OK, *FAILURES, Kind.FLUSH_TO_ZERO, Kind.INFINITE_INPUT)
"""The kinds that count as points. The other notes come from trying a point again."""
UNMEASURED = (Kind.UNTESTED, Kind.UNDECIDED)

DOUBTFUL = 16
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


def classify(
    x: Any,
    z: Any,
    got: Any,
    *,
    nearest: Any,
    error: Any,
    coarse_error: Any,
    limits: Limits,
    where: Callable[[Any, Any, Any], Any],
) -> Any:
    """`nearest` is the truth as a float64, infinite where it overflows the tested format.

    `error` is in ULPs of the truth, `coarse_error` in ULPs of max(1, truth, label leverage).
    Later lines overrule earlier ones.
    """
    kind = where(error > limits.budget, Kind.LOST_DIGITS, Kind.OK)
    kind = where(coarse_error > limits.budget, Kind.WRONG_VALUE, kind)
    # Where a flushed term is one of two, the error grows smoothly from nothing. Excusing it only
    # past the budget would make the budget itself the reported maximum.
    blurred = (z > 0) & (z < 1) & (error >= 1)
    lost_subnormal = (got == 0) & (error >= 1) & (abs(nearest) < limits.smallest_normal)
    miss = abs(got - nearest)
    # What is left of the miss after the budget's worth of ordinary rounding, times the error.
    excess = miss * (error - limits.budget)
    within_flush = (blurred & (miss < limits.flush_error)) | (
        (kind != Kind.OK) & (excess < limits.flushed_below * error)
    )
    kind = where(lost_subnormal | within_flush, Kind.FLUSH_TO_ZERO, kind)
    kind = where((got < limits.lowest) | (got > limits.highest), Kind.OUT_OF_RANGE, kind)
    kind = where(abs(got) == math.inf, where(got == nearest, Kind.OK, Kind.OVERFLOW), kind)
    kind = where(got != got, Kind.NAN, kind)

    # A backend that flushes reads a subnormal input as 0, and so answers another question.
    misread = ((x != 0) & (abs(x) < limits.flushed_below)) | ((z != 0) & (z < limits.flushed_below))
    kind = where(((kind != Kind.OK) | blurred) & misread, Kind.FLUSH_TO_ZERO, kind)
    kind = where((kind != Kind.OK) & (abs(x) == math.inf), Kind.INFINITE_INPUT, kind)
    return where(x != x, where(got != got, Kind.OK, Kind.SWALLOWED_NAN), kind)
