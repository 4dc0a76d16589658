"""Unevaluated sums of two float64 vectors: about 104 bits, in float64's range."""

from fractions import Fraction
from typing import Any, NamedTuple

from lossprobe.oracle.lanes import Lanes
from lossprobe.oracle.series import Series


class DoubleDouble(NamedTuple):
    head: Lanes
    tail: Lanes

    def plus(self, other: DoubleDouble) -> DoubleDouble:
        """Off by 2^-104 of the larger operand: the scale that differences are judged on."""
        total = two_sum(self.head, other.head)
        return _ordered_sum(total.head, total.tail + (self.tail + other.tail))

    def times(self, other: DoubleDouble) -> DoubleDouble:
        """Left unnormalised: the tail grows by about an ULP of the head."""
        product = self.head * other.head
        rest = self.head.fma(other.head, -product)
        return DoubleDouble(product, self.tail.fma(other.head, self.head.fma(other.tail, rest)))

    def over(self, other: DoubleDouble) -> DoubleDouble:
        inverse = 1 / other.head
        quotient = self.head * inverse
        rest = (-quotient).fma(other.tail, (-quotient).fma(other.head, self.head) + self.tail)
        return DoubleDouble(quotient, rest * inverse)

    def scaled(self, power_of_two: Any) -> DoubleDouble:
        return DoubleDouble(self.head * power_of_two, self.tail * power_of_two)

    def normalised(self) -> DoubleDouble:
        return _ordered_sum(self.head, self.tail)

    def sum(self, series: Series) -> DoubleDouble:
        """Horner's rule, in float64 for the small terms. Each coefficient outweighs the rest."""
        small_terms = self.head.polynomial(series.coefficients[series.leading_terms :])
        total = DoubleDouble(small_terms, self.head.like(0))
        for coefficient in reversed(series.coefficients[: series.leading_terms]):
            term, product = constant(self.head, coefficient), total.times(self)
            lead = _ordered_sum(term.head, product.head)
            total = DoubleDouble(lead.head, lead.tail + (product.tail + term.tail))
        return total


def constant(like: Lanes, value: Fraction) -> DoubleDouble:
    return DoubleDouble(like.like(float(value)), like.like(value - Fraction(float(value))))


def two_sum(left: Lanes, right: Lanes) -> DoubleDouble:
    total = left + right
    part = total - left
    return DoubleDouble(total, (left - (total - part)) + (right - part))


def _ordered_sum(larger: Lanes, smaller: Lanes) -> DoubleDouble:
    total = larger + smaller
    return DoubleDouble(total, smaller - (total - larger))
