"""The arithmetic that fast formulas are written in.

A formula is plain Python over `Number`s. It runs once, at compile time, and each operation emits
vector instructions: on `Lanes` in float64, on `Wide` in double-double, on `Dual` with a derivative.
"""

from abc import ABC, abstractmethod
from fractions import Fraction
from typing import Any, ClassVar, Self

type Operand = Number | Fraction | float

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254")


class Number(ABC):
    rank: ClassVar[int]
    """In a mixed operation, the operand of lower rank is converted."""

    @abstractmethod
    def like(self, value: Any) -> Self:
        """A constant, or a number of no higher rank, as this type."""

    @abstractmethod
    def _add(self, other: Self) -> Self: ...

    @abstractmethod
    def _multiply(self, other: Self) -> Self: ...

    @abstractmethod
    def _divide(self, other: Self) -> Self: ...

    @abstractmethod
    def _unless(self, mask: Any, other: Self) -> Self:
        """`other` where the mask is set, else this."""

    @abstractmethod
    def __neg__(self) -> Self: ...

    @property
    @abstractmethod
    def sign(self) -> Any:
        """`Lanes` with this number's sign, and zero where it is zero: for comparisons."""

    @abstractmethod
    def exp(self) -> Self: ...

    @abstractmethod
    def log(self) -> Self: ...

    @abstractmethod
    def log1p(self) -> Self: ...

    def __add__(self, other: Operand) -> Any:
        left, right = _alike(self, other)
        return left._add(right)

    def __mul__(self, other: Operand) -> Any:
        left, right = _alike(self, other)
        return left._multiply(right)

    def __truediv__(self, other: Operand) -> Any:
        left, right = _alike(self, other)
        return left._divide(right)

    def __sub__(self, other: Operand) -> Any:
        return self + -other

    def __radd__(self, other: Operand) -> Any:
        return self + other

    def __rmul__(self, other: Operand) -> Any:
        return self * other

    def __rsub__(self, other: Operand) -> Any:
        return -self + other

    def __rtruediv__(self, other: Operand) -> Any:
        return self.like(other) / self

    def __abs__(self) -> Self:
        return self._unless(self.sign < 0, -self)


def _alike(left: Operand, right: Operand) -> tuple[Number, Number]:
    numbers = [operand for operand in (left, right) if isinstance(operand, Number)]
    widest = max(numbers, key=lambda number: number.rank)
    return widest.like(left), widest.like(right)


def where(mask: Any, then: Operand, otherwise: Operand) -> Any:
    if not isinstance(then, Number) and not isinstance(otherwise, Number):
        then = mask.constant(then)
    chosen, rest = _alike(then, otherwise)
    return rest._unless(mask, chosen)
