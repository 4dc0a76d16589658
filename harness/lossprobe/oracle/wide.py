"""A double-double with its own exponent: the oracle's number type for float64.

A bare double-double loses its tail below 2^-969, well above float64's subnormals. With the
exponent kept apart, no formula needs a special case at either end of the range.
"""

import math
from fractions import Fraction
from typing import Any, Self

from lossprobe.oracle.double_double import DoubleDouble, constant, two_sum
from lossprobe.oracle.lanes import Lanes, Mask, maximum
from lossprobe.oracle.number import where
from lossprobe.oracle.series import EXP, LN2_HEAD, LN2_TAIL, Series, Working

_ZERO_EXPONENT = -1e6  # below every other, so that a zero never sets the scale of a sum
_HUGE_EXPONENT = 2200  # overflows float64 even times 2^-1074
_EXP_LIMIT = 4000  # exp(-4000) is 2^-5770: nothing even times huge over the smallest label
_NEGLIGIBLE = 400  # binades below which a term's exact size no longer matters


class Wide(Working):
    rank = 1
    binade_doubt = Fraction(1, 2**65)

    def __init__(self, digits: DoubleDouble, exponent: Lanes) -> None:
        self.digits, self.exponent = digits, exponent

    @classmethod
    def of(cls, value: Lanes) -> Self:
        subnormal = abs(value) < 2.0**-1022
        normal = where(subnormal, value * 2.0**64, value)
        exponent = abs(normal).exponent() - where(subnormal, 64, 0)
        digits = DoubleDouble(where(value == 0, 0, normal.mantissa()), value.like(0))
        return cls(digits, where(value == 0, _ZERO_EXPONENT, exponent))

    def of_input(self, value: Lanes) -> Self:
        plain = self.of(value)
        return type(self)(
            plain.digits, where(abs(value) == math.inf, _HUGE_EXPONENT, plain.exponent)
        )

    def like(self, value: Any) -> Self:
        if isinstance(value, type(self)):
            return value
        if isinstance(value, Lanes):
            return self.of(value)
        exponent = self.exponent.like(0 if value else _ZERO_EXPONENT)
        return type(self)(constant(exponent, Fraction(value)), exponent)

    @property
    def huge(self) -> Self:
        return type(self)(self.like(1).digits, self.exponent.like(_HUGE_EXPONENT))

    @property
    def sign(self) -> Lanes:
        return self.digits.head

    def _at(self, exponent: Any) -> DoubleDouble:
        """The digits that this number has under an exponent no smaller than its own."""
        return self.digits.scaled((self.exponent - exponent).at_least(-_NEGLIGIBLE).power_of_two())

    def _moderate(self) -> DoubleDouble:
        bounded = self.exponent.at_least(-_NEGLIGIBLE).at_most(_NEGLIGIBLE)
        return self.digits.scaled(bounded.power_of_two())

    def _add(self, other: Self) -> Self:
        exponent = maximum(self.exponent, other.exponent)
        digits = self._at(exponent).plus(other._at(exponent))
        return type(self)(digits, where(digits.head == 0, _ZERO_EXPONENT, exponent))

    def _multiply(self, other: Self) -> Self:
        return type(self)(self.digits.times(other.digits), self.exponent + other.exponent)

    def _divide(self, other: Self) -> Self:
        return type(self)(self.digits.over(other.digits), self.exponent - other.exponent)

    def _unless(self, mask: Mask, other: Self) -> Self:
        pairs = zip(other.digits, self.digits, strict=True)
        digits = DoubleDouble(*(where(mask, then, otherwise) for then, otherwise in pairs))
        return type(self)(digits, where(mask, other.exponent, self.exponent))

    def __neg__(self) -> Self:
        return type(self)(DoubleDouble(-self.digits.head, -self.digits.tail), self.exponent)

    def exp(self) -> Self:
        head, tail = self._moderate()
        bounded = head.at_least(-_EXP_LIMIT).at_most(_EXP_LIMIT)
        k = bounded.multiples_of_ln2()
        rest = two_sum(k.fma(-LN2_HEAD, bounded), k.fma(-LN2_TAIL, where(bounded == head, tail, 0)))
        return type(self)(rest.sum(EXP), k)

    def _near_one(self) -> tuple[Lanes, Self]:
        k = (self.digits.head * math.sqrt(2)).exponent()
        return self.exponent + k, type(self)(self.digits.scaled((-k).power_of_two()), k.like(0))

    def _sum(self, series: Series) -> Self:
        return type(self)(self._moderate().sum(series), self.exponent.like(0))

    def in_ulps(self, scale: Self, limits: Any, nudge: int = 1) -> Any:
        head, tail = scale.digits.normalised()
        just_below = (head.mantissa() == 1) & (tail < head * float(-nudge * self.binade_doubt))
        binade = abs(head).exponent() + scale.exponent - where(just_below, 1, 0)
        bounded = binade.at_least(limits.smallest_normal.exponent())
        last_place = bounded.at_most(limits.largest.exponent()) - (limits.precision - 1)
        return type(self)(self.digits, self.exponent - last_place).rounded()

    def rounded(self) -> Any:
        # Two factors, because one cannot span float64's range and the digits' own.
        first = self.exponent.at_least(-1000).at_most(1000)
        second = (self.exponent - first).at_least(-1000).at_most(1000)
        return (self.digits.head + self.digits.tail) * second.power_of_two() * first.power_of_two()
