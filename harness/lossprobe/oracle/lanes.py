"""A vector of float64 values inside a Numba intrinsic.

Numba leaves `np.exp` scalar and vectorises loops only when it can prove it safe. Here each
operator emits one LLVM vector instruction, without fast-math, and LLVM maps it to the CPU's width.
On a GPU the threads are the lanes, and a vector holds one value.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from llvmlite import ir
from numba.core import cgutils

from lossprobe.oracle.number import Operand, where
from lossprobe.oracle.series import EXP, LN2_HEAD, LN2_TAIL, Series, Working

# Several hardware vectors at once: the formulas are long dependency chains, and this hides them.
WIDTH = 32
_EXPONENT_BITS = 0x7FF << 52
_TWO_TO_52 = 0x433 << 52  # as bits; a small integer added to this float sits in its low bits

_HUGE = 1e150
# exp(-600) is 1e-261: nothing to 32 bits even times _HUGE, and never a slow subnormal.
_EXP_LIMIT = 600


def doubles(builder: Any) -> Any:
    """The vector type of the machine that `builder` writes for."""
    return ir.VectorType(ir.DoubleType(), 1 if builder.module.triple.startswith("nvptx") else WIDTH)


@dataclass
class Mask:
    builder: Any
    value: Any

    def __and__(self, other: Mask) -> Mask:
        return Mask(self.builder, self.builder.and_(self.value, other.value))

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.builder, self.builder.or_(self.value, other.value))

    def constant(self, value: Any) -> Lanes:
        return Lanes.constant(self.builder, value)

    def not_all(self) -> Any:
        bits = self.builder.bitcast(self.value, ir.IntType(self.value.type.count))
        return self.builder.icmp_unsigned("!=", bits, bits.type(-1))


class Lanes(Working):
    rank = 0
    # Twice what `interpolation` may err by, and still under 0.001 ULP of float32.
    binade_doubt = Fraction(1, 2**35)

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    @classmethod
    def constant(cls, builder: Any, value: Any) -> Self:
        return cls(builder, doubles(builder)([float(value)] * doubles(builder).count))

    @classmethod
    def spread(cls, builder: Any, scalar: Any) -> Self:
        """One float64 in every lane."""
        kind, index = doubles(builder), ir.IntType(32)
        first = builder.insert_element(kind(ir.Undefined), scalar, index(0))
        zeros = ir.VectorType(index, kind.count)([0] * kind.count)
        return cls(builder, builder.shuffle_vector(first, first, zeros))

    def like(self, value: Any) -> Self:
        return value if isinstance(value, type(self)) else self.constant(self.builder, value)

    def _new(self, value: Any) -> Self:
        return type(self)(self.builder, value)

    def _add(self, other: Self) -> Self:
        return self._new(self.builder.fadd(self.value, other.value))

    def _multiply(self, other: Self) -> Self:
        return self._new(self.builder.fmul(self.value, other.value))

    def _divide(self, other: Self) -> Self:
        return self._new(self.builder.fdiv(self.value, other.value))

    def _unless(self, mask: Mask, other: Self) -> Self:
        return self._new(self.builder.select(mask.value, other.value, self.value))

    def __neg__(self) -> Self:
        return self._new(self.builder.fsub(self.like(-0.0).value, self.value))  # NVVM has no fneg

    def __abs__(self) -> Self:
        return self._on_bits("and_", (1 << 63) - 1)

    def fma(self, factor: Operand, addend: Operand) -> Self:
        return self._intrinsic("fma", factor, addend)

    def square_root(self) -> Self:
        return self._intrinsic("sqrt")

    def _intrinsic(self, name: str, *others: Operand) -> Self:
        values, kind = [self.like(operand).value for operand in (self, *others)], self.value.type
        signature = ir.FunctionType(kind, [kind] * len(values))
        name = f"llvm.{name}.v{kind.count}f64"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self._new(self.builder.call(function, values))

    def _compare(self, operator: str, other: Operand) -> Mask:
        compare = self.builder.fcmp_unordered if operator == "!=" else self.builder.fcmp_ordered
        return Mask(self.builder, compare(operator, self.value, self.like(other).value))

    def __lt__(self, other: Operand) -> Mask:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Mask:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Mask:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Mask:
        return self._compare(">=", other)

    def __eq__(self, other: Operand) -> Mask:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Operand) -> Mask:  # type: ignore[override]
        return self._compare("!=", other)

    @property
    def sign(self) -> Self:
        return self

    def at_least(self, bound: Operand) -> Self:
        return self._unless(self < bound, self.like(bound))

    def at_most(self, bound: Operand) -> Self:
        return self._unless(self > bound, self.like(bound))

    def _on_bits(self, operation: str, operand: int) -> Self:
        words = ir.VectorType(ir.IntType(64), self.value.type.count)
        bits = self.builder.bitcast(self.value, words)
        result = getattr(self.builder, operation)(bits, words([operand] * words.count))
        return self._new(self.builder.bitcast(result, self.value.type))

    def exponent(self) -> Any:
        """floor(log2(self)) of a positive normal number."""
        return self._on_bits("lshr", 52)._on_bits("or_", _TWO_TO_52) - (2.0**52 + 1023)

    def mantissa(self) -> Self:
        """A normal number scaled into [1, 2), with its sign."""
        return self._on_bits("and_", ~_EXPONENT_BITS)._on_bits("or_", 1023 << 52)

    def power_of_two(self) -> Any:
        """2^self for a whole number from -1022 to 1023."""
        return (self + (2.0**52 + 1023))._on_bits("shl", 52)

    def multiples_of_ln2(self) -> Any:
        """The whole number nearest to self / log(2)."""
        return self.fma(1 / math.log(2), 1.5 * 2**52) - 1.5 * 2**52

    def polynomial(self, coefficients: Any) -> Self:
        total = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total.fma(self, coefficient)
        return total

    def exp(self) -> Any:
        bounded = self.at_least(-_EXP_LIMIT).at_most(_EXP_LIMIT)
        k = bounded.multiples_of_ln2()
        return k.fma(-LN2_TAIL, k.fma(-LN2_HEAD, bounded))._sum(EXP) * k.power_of_two()

    @property
    def huge(self) -> Self:
        return self.like(_HUGE)

    def of_input(self, value: Any) -> Any:
        return value.at_least(-_HUGE).at_most(_HUGE)

    def _near_one(self) -> tuple[Any, Self]:
        k = (self * math.sqrt(2)).exponent()
        return k, self * (-k).power_of_two()

    def _sum(self, series: Series) -> Self:
        return self.polynomial(series.coefficients[: series.float64_terms])

    def in_ulps(self, scale: Self, limits: Any, nudge: int = 1) -> Any:
        nudged = scale * (1 + nudge * self.binade_doubt)
        bounded = nudged.at_least(limits.smallest_normal).at_most(limits.largest)
        # Inverting the exponent bits of 2^e gives 2^(1-e), with no division.
        inverse = bounded._on_bits("and_", _EXPONENT_BITS)._on_bits("xor", _EXPONENT_BITS)
        return self * (inverse * (limits.precision - 2).power_of_two())

    def rounded(self) -> Self:
        return self


def maximum(left: Lanes, right: Lanes) -> Any:
    return where(left > right, left, right)
