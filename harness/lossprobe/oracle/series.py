"""log and log1p for both working number types, and the series that they and exp use."""

import math
from abc import abstractmethod
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, Self

from lossprobe.oracle.number import LN2, Number, where


class Series(NamedTuple):
    coefficients: tuple[Fraction, ...]
    float64_terms: int
    """Terms after which the rest is below 2^-52; all of them reach 2^-74."""
    leading_terms: int
    """Terms above 2^-18, which a double-double must sum in full to keep 70 bits."""


EXP = Series(tuple(Fraction(1, math.factorial(n)) for n in range(17)), 13, 6)
"""exp(r) for |r| <= log(2)/2."""
ATANH = Series(tuple(Fraction(2, 2 * n + 1) for n in range(14)), 10, 4)
"""2*atanh(s)/s in powers of s^2, for |s| <= 0.1716."""

# log(2) cut to 40 bits, so that its product with any exponent is exact.
LN2_HEAD = math.floor(LN2 * 2**40) / 2**40
LN2_TAIL = float(LN2 - Fraction(LN2_HEAD))


class Working(Number):
    """A type that the oracle computes in.

    It has no infinity. An infinite input or log(0) becomes `huge`, which overflows the tested
    format even times its smallest label, and still gives 0 times 0: the limits come out right.
    """

    binade_doubt: ClassVar[Fraction]
    """Within this relative distance of a power of two, the type cannot tell the binade."""

    @property
    @abstractmethod
    def huge(self) -> Self: ...

    @abstractmethod
    def of_input(self, value: Any) -> Self:
        """`Lanes` that may hold infinities, as this type."""

    @abstractmethod
    def _near_one(self) -> tuple[Any, Self]:
        """(k, m) with self = m * 2^k and m within a factor sqrt(2) of 1."""

    @abstractmethod
    def _sum(self, series: Series) -> Self: ...

    @abstractmethod
    def in_ulps(self, scale: Self, limits: Any, nudge: int = 1) -> Any:
        """This number in ULPs of `scale * (1 + nudge * binade_doubt)`, as `Lanes`."""

    @abstractmethod
    def rounded(self) -> Any:
        """This number as float64 `Lanes`."""

    def log(self) -> Self:
        exponent, mantissa = self._near_one()
        return self._log(exponent, mantissa - 1)

    def log1p(self) -> Self:
        total: Self = 1 + self
        exponent, mantissa = total._near_one()
        return total._log(exponent, where(exponent == 0, self, mantissa - 1))

    def _log(self, exponent: Any, excess: Self) -> Self:
        """log(self), given self = (1 + excess) * 2^exponent."""
        s = excess / (2 + excess)
        result: Self = self.like(LN2) * exponent + s * (s * s)._sum(ATANH)
        return result._unless(self.sign == 0, -self.huge)
