"""Binary floating-point formats: the ULP, correct rounding, and the error of a result."""

import math
from dataclasses import dataclass

from lossprobe_references.precision import Real, context

ERROR_CAP = 1e300


@dataclass(frozen=True)
class Format:
    """A binary floating-point format. `precision` counts the hidden bit."""

    name: str
    bits: int
    precision: int
    emax: int

    @property
    def emin(self) -> int:
        return 1 - self.emax

    @property
    def largest(self) -> float:
        return math.ldexp(2 - 2.0 ** (1 - self.precision), self.emax)

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1, self.emin)

    @property
    def smallest(self) -> float:
        return math.ldexp(1, self.emin - self.precision + 1)

    def ulp(self, value: Real) -> Real:
        """2^(clamp(floor(log2|value|), emin, emax) - precision + 1)."""
        mp = context()
        bounded = min(max(abs(value), self.smallest_normal), self.largest)
        return mp.ldexp(1, mp.frexp(bounded)[1] - self.precision)

    def overflows(self, value: Real) -> bool:
        """Whether `value` rounds to an infinity."""
        return bool(abs(value) >= self.largest + self.ulp(self.largest) / 2)

    def round(self, value: Real) -> float:
        """The nearest float of this format, ties to even, in a single rounding."""
        mp = context()
        value = mp.convert(value)
        if mp.isnan(value):
            return math.nan
        sign = -1.0 if value < 0 else 1.0
        if self.overflows(value):
            return sign * math.inf
        spacing = self.ulp(value)
        steps = mp.nint(mp.ldexp(value, 1 - mp.frexp(spacing)[1]))
        return math.copysign(float(steps * spacing), sign)

    def error(self, got: float, exact: Real, scale: Real | None = None) -> float:
        """|got - exact| in ULPs of `scale` (by default, of `exact`), as a float, capped."""
        mp = context()
        if math.isinf(got) and got == self.round(exact):
            return 0.0
        error = abs(got - mp.convert(exact)) / self.ulp(exact if scale is None else scale)
        return float(error) if error < ERROR_CAP else ERROR_CAP


FLOAT16 = Format("float16", bits=16, precision=11, emax=15)
BFLOAT16 = Format("bfloat16", bits=16, precision=8, emax=127)
FLOAT32 = Format("float32", bits=32, precision=24, emax=127)
FLOAT64 = Format("float64", bits=64, precision=53, emax=1023)
FORMATS = {format.name: format for format in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}
