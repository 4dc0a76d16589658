"""Stops a run in which a fast way of scoring disagrees with the slower one that checks it."""

from typing import Any, NoReturn

import numpy as np

from lossprobe.errors import SelfCheckError
from lossprobe.scoring.example import Example
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.judge import Score
from lossprobe.scoring.kinds import DOUBTFUL, Kind
from lossprobe_references.formats import Format
from lossprobe_references.precision import Real, context

ORACLE_BOUND = 0.001
"""ULPs of the tested format by which the compiled oracle may differ from mpmath."""
_RELATIVE_BOUND = 2.0**-34  # a large error is itself a float64, with the oracle's relative error


def _allowed(error: Any) -> Any:
    return ORACLE_BOUND + _RELATIVE_BOUND * error


def check_score(expected: Expected, example: Example, code: int, error: float, true: Score) -> None:
    """The oracle's kind and error at one point, against mpmath's."""
    kind, allowed = Kind(code % DOUBTFUL), _allowed(true.error)
    # The oracle has no infinity, only a huge number, so only its kind is comparable there.
    same_error = abs(error - true.error) <= allowed or context().isinf(true.exact)
    if code >= DOUBTFUL:
        # Just below a power of two the oracle cannot tell the binade, and takes the upper one.
        agree = same_error or abs(2 * error - true.error) <= 2 * allowed
    else:
        agree = same_error and kind == true.kind
    if not agree:
        _fail(
            f"for the {expected.quantity} of {expected.function.name} in {expected.format.name} at "
            f"{str(example.inputs)[:200]}, the compiled oracle says {kind.label} at {error!r} ULP, "
            f"and mpmath {true.kind.label} at {true.error!r} ULP"
        )


def check_digest(
    source: str, codes: Array, peaks: Floats, is_peak: Array, errors: Floats, kinds: Array
) -> None:
    """The kind and largest error claimed for runs of inputs, against the oracle at some of them."""
    excess, allowed = errors - peaks, _allowed(peaks)
    agree = (kinds == codes) & (excess <= allowed) & (~is_peak | (excess >= -allowed))
    if not (agree | (np.maximum(kinds, codes) >= DOUBTFUL)).all():
        _fail(f"the oracle disagrees with {source}")


def check_ball(true: Real, head: float, tail: float, radius: float, format: Format) -> None:
    """A compiled ball, against an enclosure that is good to 24 bits beyond the format."""
    slack = context().ldexp(max(abs(true), format.smallest), -format.precision - 20)
    if not abs(true - head - tail) <= radius + slack + 1e-323:
        _fail(
            f"the compiled oracle gives {head!r} within {radius:.3g}, "
            f"and python-flint {context().nstr(true, 17)}"
        )


def _fail(how: str) -> NoReturn:
    raise SelfCheckError(
        f"self-check failed: {how}. This is a fault in lossprobe, not in the candidate."
    )
