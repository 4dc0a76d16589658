"""What a function takes: the name, role, shape and range of each argument."""

import math
from typing import NamedTuple

Interval = tuple[float, float]

REALS: Interval = (-math.inf, math.inf)
UNIT: Interval = (0.0, 1.0)
NON_NEGATIVE: Interval = (0.0, math.inf)
RANGES = {"logits": REALS, "real": REALS, "probs": UNIT, "simplex": UNIT}
"""The values that each role can take. Those of a simplex sum to 1 over its last axis."""


class Argument(NamedTuple):
    """One array that a function takes."""

    name: str
    role: str
    axes: tuple[str, ...] = ()
    """Those of one item of a batch: none for an element, the classes for a row."""
    bounds: Interval | None = None
    """Where they are narrower than the role's."""

    @property
    def range(self) -> Interval:
        return self.bounds or RANGES[self.role]

    def __str__(self) -> str:
        bounds = "({:g}:{:g})".format(*self.bounds) if self.bounds else ""
        return f"{self.name}={self.role}{bounds}[{','.join(('N', *self.axes))}]"


class Signature(tuple[Argument, ...]):
    """A function's arguments. The first is the prediction, and a second holds its labels."""

    @property
    def is_scalar(self) -> bool:
        """Whether an example is one number for each argument, so that it can be swept."""
        return not any(argument.axes for argument in self)
