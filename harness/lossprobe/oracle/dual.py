"""A number with its derivative. Run on one, a formula says how far an input's rounding moves it."""

from typing import Any, Self

from lossprobe.oracle.number import Number, where


class Dual(Number):
    rank = 2

    def __init__(self, value: Any, slope: Any) -> None:
        self.value, self.slope = value, slope

    def like(self, value: Any) -> Self:
        if isinstance(value, type(self)):
            return value
        return type(self)(self.value.like(value), self.value.like(0))

    @property
    def sign(self) -> Any:
        return self.value.sign

    @property
    def huge(self) -> Self:
        return self.like(self.value.huge)

    def _add(self, other: Self) -> Self:
        return type(self)(self.value + other.value, self.slope + other.slope)

    def _multiply(self, other: Self) -> Self:
        slope = self.slope * other.value + self.value * other.slope
        return type(self)(self.value * other.value, slope)

    def _divide(self, other: Self) -> Self:
        quotient = self.value / other.value
        return type(self)(quotient, (self.slope - quotient * other.slope) / other.value)

    def _unless(self, mask: Any, other: Self) -> Self:
        return type(self)(
            where(mask, other.value, self.value), where(mask, other.slope, self.slope)
        )

    def __neg__(self) -> Self:
        return type(self)(-self.value, -self.slope)

    def exp(self) -> Self:
        value = self.value.exp()
        return type(self)(value, value * self.slope)

    def log(self) -> Self:
        return type(self)(self.value.log(), self.slope / self.value)

    def log1p(self) -> Self:
        return type(self)(self.value.log1p(), self.slope / (1 + self.value))
