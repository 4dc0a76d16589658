"""The table of functions that candidates are measured against.

A row's name, with underscores, is also its module in `lossprobe_references` and in
`lossprobe.oracle.formulas`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

Definition = TypeVar("Definition", bound=Callable[..., Any])
Interval = tuple[float, float]
Params = tuple[tuple[str, float | None], ...]

REALS: Interval = (-math.inf, math.inf)
UNIT: Interval = (0.0, 1.0)
NON_NEGATIVE: Interval = (0.0, math.inf)


@dataclass(frozen=True)
class Parameter:
    name: str
    default: float | None
    # The oracle's error bound is tested over this interval.
    allowed: Interval


@dataclass(frozen=True)
class Function:
    name: str
    summary: str
    domain: Interval = REALS
    range: Interval = NON_NEGATIVE
    labelled: bool = True
    rows: bool = False
    increasing: bool = False
    parameters: tuple[Parameter, ...] = ()
    compiled: bool = True
    """False for a user's reference, whose name is `file.py:reference`."""

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    @property
    def of_probabilities(self) -> bool:
        return self.domain == UNIT

    @property
    def quantities(self) -> tuple[str, ...]:
        return ("value", "grad") if self.rows else ("value", "grad", "hess")

    @property
    def batch_width(self) -> int:
        """The entries in one item of a batch that is reduced: rows there have two classes."""
        return 2 if self.rows else 1

    def params(self, given: dict[str, float | None]) -> Params:
        return tuple((each.name, given.get(each.name, each.default)) for each in self.parameters)


_TABLE = (
    Function(
        "bce-logits",
        "sigmoid cross-entropy of logits",
        parameters=(Parameter("pos_weight", 1.0, (1e-12, 1e12)),),
    ),
    Function("bce-probs", "binary cross-entropy of probabilities", domain=UNIT),
    Function("sigmoid", "1 / (1 + exp(-x))", range=UNIT, labelled=False, increasing=True),
    Function(
        "log-sigmoid", "log(sigmoid(x))", range=(-math.inf, 0.0), labelled=False, increasing=True
    ),
    Function("softplus", "log(1 + exp(x))", labelled=False, increasing=True),
    Function(
        "focal",
        "sigmoid cross-entropy times (1 - p_t)^gamma",
        parameters=(Parameter("gamma", 2.0, (0.0, 16.0)), Parameter("alpha", None, UNIT)),
    ),
    Function("softmax-ce", "softmax cross-entropy of rows of logits", rows=True),
    Function(
        "cross-entropy",
        "-sum(t * log(y)) of rows of probabilities",
        domain=UNIT,
        rows=True,
        parameters=(Parameter("base", None, (1.001, 1e12)),),
    ),
)
FUNCTIONS = {each.name: each for each in _TABLE}
DEFAULT_FUNCTION = FUNCTIONS["bce-logits"]


def taking(params: Iterable[str]) -> Function | None:
    """The first function that has all these parameters."""
    return next((each for each in _TABLE if set(params) <= dict(each.params({})).keys()), None)


def reference(
    *, domain: Interval = REALS, range: Interval = REALS
) -> Callable[[Definition], Definition]:
    """Declares the inputs that a user's mpmath reference takes, and the values that it can give."""

    def declare(definition: Definition) -> Definition:
        vars(definition).update(domain=domain, range=range)
        return definition

    return declare
