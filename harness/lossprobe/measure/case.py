"""One candidate, in one dtype, for one quantity: what every task of a result shares."""

import math
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.convention import Candidate, Convention
from lossprobe.catalog.functions import Function, Interval
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats

WORKING = 1024.0
"""Training does not meet larger logits."""
_SHORT_SUM = 10  # its roundings alone cannot pass 10 ULP

Labels = tuple[float | None, ...]
"""Each is a label to hold fixed, or None for soft labels drawn at random."""


@dataclass(frozen=True)
class Case:
    candidate: Candidate
    loaded_for: Function | None
    convention: Convention
    expected: Expected
    timeout: float
    domain: Interval
    """Both ends are floats of the tested format."""
    tests_nan: bool = True
    takes_soft: bool = True
    takes_widest_rows: bool = True
    quarantine: tuple[Interval, ...] = ()
    """Inputs that end the worker. (nan, nan) stands for NaN."""
    working: float = WORKING
    """The largest size of input that sets the verdict: infinite where the user chose the inputs."""
    dtype_named: bool = False
    path: int = 0
    """0 for the call that the probes settled on; others are its default reduction, or indices."""
    declared: bool = False
    """Whether the probes alone would not hold it to this function."""
    batched: bool = True
    lacks_gradient: bool = False

    @property
    def reduces(self) -> bool:
        """Whether the quantity is also a mean or a sum over a whole batch, or its gradient."""
        convention, quantity = self.convention, self.expected.quantity
        autodiff = convention.library not in ("numpy", "math") and "grad" not in convention.returns
        measurable = quantity == "value" or (quantity == "grad" and autodiff)
        return convention.takes_batches and self.batched and measurable

    def is_beyond_format(self, terms: int, total: float) -> bool:
        """Whether a sum can fail only for those who choose a 16-bit format, as this user did not.

        NumPy has no bfloat16 of its own, and the one that is added to it sums in 8 bits.
        """
        format = self.expected.format
        overflows = format.name == "float16" and max(terms, total) >= format.largest
        stalls = format.name == "bfloat16" and self.convention.library == "numpy"
        return not self.dtype_named and (overflows or (stalls and terms > _SHORT_SUM))

    def off_limits(self, x: Floats, z: Floats) -> Array:
        barred = np.zeros(x.shape, bool) if self.takes_soft else (z > 0) & (z < 1)
        if not self.tests_nan:
            barred |= np.isnan(x)
        for low, high in self.quarantine:
            barred |= np.isnan(x) if math.isnan(low) else (x >= low) & (x <= high)
        return barred
