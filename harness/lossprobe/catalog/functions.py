"""The table of functions that candidates are measured against.

A row's name, with underscores, is also its module in `lossprobe_references` and in
`lossprobe.oracle.formulas`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from lossprobe.catalog.signature import NON_NEGATIVE, REALS, UNIT, Argument, Interval, Signature

OWN = "own"
Params = tuple[tuple[str, float | None], ...]


@dataclass(frozen=True)
class Parameter:
    name: str
    default: float | None
    # The oracle's error bound is tested over this interval.
    allowed: Interval


@dataclass(frozen=True)
class Function:
    """A mathematical function that candidates are held to."""

    name: str
    summary: str
    signature: Signature
    range: Interval = NON_NEGATIVE
    increasing: bool = False
    parameters: tuple[Parameter, ...] = ()
    compiled: bool = True
    """False for a user's reference, whose name is `file.py:reference`."""
    whole: bool = False
    """Whether an example is a whole call. If not, it is an item of a batch, without that axis."""

    @property
    def own(self) -> bool:
        """Whether it is whatever formula the candidate's own code spells out."""
        return self.name == OWN

    @property
    def catalogued(self) -> bool:
        return self.compiled and not self.own

    @property
    def takes(self) -> list[str]:
        """The signature, as the text of `--takes`."""
        batch = () if self.whole else ("N",)
        return [str(one._replace(axes=(*batch, *one.axes))) for one in self.signature]

    def as_own(self) -> Function:
        """The candidate's own formula, on this function's inputs."""
        return Function(OWN, "the candidate's own formula", self.signature, self.range)

    @property
    def module(self) -> str:
        return self.name.replace("-", "_")

    @property
    def domain(self) -> Interval:
        return REALS if self.whole else self.signature[0].range

    @property
    def labelled(self) -> bool:
        return len(self.signature) > 1 and not self.whole

    @property
    def rows(self) -> bool:
        return bool(self.signature[0].axes) and not self.whole

    @property
    def scalar(self) -> bool:
        """Whether an example is one number for each argument, so that it can be swept."""
        return not (self.rows or self.whole)

    @property
    def of_probabilities(self) -> bool:
        return self.domain == UNIT

    @property
    def quantities(self) -> tuple[str, ...]:
        return ("value", "grad", "hess") if self.scalar else ("value", "grad")

    def params(self, given: dict[str, float | None]) -> Params:
        return tuple(
            (parameter.name, given.get(parameter.name, parameter.default))
            for parameter in self.parameters
        )


LABEL = Argument("z", "probs")
_LOGIT, _PROBABILITY = Argument("x", "logits"), Argument("p", "probs")
_LABEL_ROW = Argument("z", "simplex", ("C",))
_UNARY, _BINARY = (_LOGIT,), (_LOGIT, LABEL)

_TABLE = (
    Function(
        "bce-logits",
        "sigmoid cross-entropy of logits",
        _BINARY,
        parameters=(Parameter("pos_weight", 1.0, (1e-12, 1e12)),),
    ),
    Function("bce-probs", "binary cross-entropy of probabilities", (_PROBABILITY, LABEL)),
    Function("sigmoid", "1 / (1 + exp(-x))", _UNARY, UNIT, increasing=True),
    Function("log-sigmoid", "log(sigmoid(x))", _UNARY, (-math.inf, 0.0), increasing=True),
    Function("softplus", "log(1 + exp(x))", _UNARY, increasing=True),
    Function(
        "focal",
        "sigmoid cross-entropy times (1 - p_t)^gamma",
        _BINARY,
        parameters=(Parameter("gamma", 2.0, (0.0, 16.0)), Parameter("alpha", None, UNIT)),
    ),
    Function(
        "softmax-ce",
        "softmax cross-entropy of rows of logits",
        (Argument("x", "logits", ("C",)), _LABEL_ROW),
    ),
    Function(
        "cross-entropy",
        "-sum(t * log(y)) of rows of probabilities",
        (Argument("p", "simplex", ("C",)), _LABEL_ROW),
        parameters=(Parameter("base", None, (1.001, 1e12)),),
    ),
)
FUNCTIONS = {function.name: function for function in _TABLE}
DEFAULT_FUNCTION = FUNCTIONS["bce-logits"]


def taking(params: Iterable[str]) -> Function | None:
    """The first function that has all these parameters."""
    return next(
        (function for function in _TABLE if set(params) <= dict(function.params({})).keys()), None
    )


def reference[Definition: Callable[..., Any]](
    *, domain: Interval = REALS, range: Interval = REALS
) -> Callable[[Definition], Definition]:
    """Declares the inputs that a user's mpmath reference takes, and the values that it can give."""

    def declare(definition: Definition) -> Definition:
        vars(definition).update(domain=domain, range=range)
        return definition

    return declare
