"""What a function takes: the name, role, shape and range of each argument."""

import math
import re
from typing import NamedTuple

Interval = tuple[float, float]

REALS: Interval = (-math.inf, math.inf)
UNIT: Interval = (0.0, 1.0)
NON_NEGATIVE: Interval = (0.0, math.inf)


class Role(NamedTuple):
    """What an argument holds."""

    range: Interval
    working: Interval
    """The part of it that training meets."""
    continuous: bool = True


_ORDINARY = Role(REALS, (-1024.0, 1024.0))
ROLES = {
    **dict.fromkeys(("logits", "masked-logits", "real", "embedding"), _ORDINARY),
    "boxes": Role(NON_NEGATIVE, (0.0, 1024.0)),
    "positive": Role(NON_NEGATIVE, (1e-6, 1e6)),
    "probs": Role(UNIT, UNIT),
    "simplex": Role(UNIT, UNIT),
    "log-probs": Role((-math.inf, 0.0), (-1024.0, -1e-30)),
    "count": Role(NON_NEGATIVE, (0.0, 1024.0), False),
    "binary": Role(UNIT, UNIT, False),
    "sign": Role((-1.0, 1.0), (-1.0, 1.0), False),
    "index": Role(REALS, REALS, False),
}
CLASSES = "C"
"""The axis that an index points along, and over which a simplex sums to 1 if it has it."""


class Argument(NamedTuple):
    """One array that a function takes."""

    name: str
    role: str
    axes: tuple[str, ...] = ()
    """Each a name, or a fixed size in digits. See `Function.whole` for what they cover."""
    bounds: Interval | None = None
    """The user's own range. For an index, a negative lower end is the label to ignore."""

    @property
    def range(self) -> Interval:
        return self.bounds or ROLES[self.role].range

    @property
    def working(self) -> Interval:
        return self.bounds or ROLES[self.role].working

    @property
    def continuous(self) -> bool:
        return ROLES[self.role].continuous

    def __str__(self) -> str:
        ends = (
            "" if math.isinf(end) else repr(end).removesuffix(".0") for end in self.bounds or ()
        )
        bounds = f"({':'.join(ends)})" if self.bounds else ""
        return f"{self.name}={self.role}{bounds}[{','.join(self.axes)}]"


Signature = tuple[Argument, ...]
"""A function's arguments. In the catalogue, the first is the prediction and a second its labels."""

# Names of what is given to a loss, and not learned.
_GIVEN = re.compile(
    r"label|target|true|truth|teacher|(^|_)(gt|ref|old|tgt|y|t)(_|$)|reference|weight|mask|noise"
    r"|reward|advantage|return|prior|observ|eps|behaviou?r",
    re.IGNORECASE,
)
_PREDICTED = re.compile("pred|hat|student|logit|score|output|recon", re.IGNORECASE)


def is_given(name: str) -> bool:
    """Whether its name says that an argument is not learned."""
    predicted = re.fullmatch("y_?(pred|hat|score|logit|prob).*", name)
    return bool(_GIVEN.search(name)) and not predicted


def predictions(signature: Signature) -> tuple[int, ...]:
    """The arguments whose gradient is judged."""
    continuous = [at for at, argument in enumerate(signature) if argument.continuous]

    def is_predicted(at: int) -> bool:
        name, role = signature[at][:2]
        if _GIVEN.search(name):
            return not is_given(name)
        return (
            at == continuous[0] or role not in ("probs", "simplex") or bool(_PREDICTED.search(name))
        )

    return (*filter(is_predicted, continuous),) or (*continuous[:1],)
