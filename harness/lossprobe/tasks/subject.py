"""One candidate, in one dtype, for one quantity: what every task of a result shares."""

import math
from dataclasses import dataclass

import numpy as np

from lossprobe.candidates.convention import Candidate, Convention
from lossprobe.functions import Function, Interval
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.target import Target

Labels = tuple[float | None, ...]
"""Each is a label to hold fixed, or None for soft labels drawn at random."""


@dataclass(frozen=True)
class Subject:
    candidate: Candidate
    loaded_for: Function | None
    convention: Convention
    target: Target
    timeout: float
    domain: Interval
    """Both ends are floats of the tested format."""
    tests_nan: bool = True
    takes_soft: bool = True
    takes_widest_rows: bool = True
    quarantine: tuple[Interval, ...] = ()
    """Inputs that end the worker. (nan, nan) stands for NaN."""

    @property
    def reduces(self) -> bool:
        """Whether the quantity is also a mean or a sum over a whole batch."""
        takes_batches = self.convention.shape == "2d" or not self.convention.rows
        return (
            takes_batches
            and self.convention.reduction != "none"
            and self.target.quantity == "value"
        )

    def off_limits(self, x: Floats, z: Floats) -> Array:
        barred = np.zeros(x.shape, bool) if self.takes_soft else (z > 0) & (z < 1)
        if not self.tests_nan:
            barred |= np.isnan(x)
        for low, high in self.quarantine:
            barred |= np.isnan(x) if math.isnan(low) else (x >= low) & (x <= high)
        return barred
