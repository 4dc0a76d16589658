"""A double-double with an exponent and an error bound: the oracle's number for any formula.

A ball is (head + tail ± radius) * 2^exponent. The radius grows only by what an operation really
loses, and the tail may lie far below the head. So 1 + 1e-200 is exact, and a formula need not be
stable for its ball to stay narrow. An infinite radius means no value, and NaN that none is known.
"""

import math
from typing import Any, NamedTuple

from lossprobe.oracle.double_double import DoubleDouble, constant, two_sum
from lossprobe.oracle.lanes import Lanes, Mask, maximum
from lossprobe.oracle.number import LN2, where
from lossprobe.oracle.series import ATANH, EXP, LN2_HEAD, LN2_TAIL

_UNIT = 2.0**-53
_SERIES_ERROR = 2.0**-66  # relative; tests/oracle/test_numbers.py holds the series to 2^-69
_GROWTH = 1 + 2.0**-48  # covers the rounding of the radius itself
_ZERO_EXPONENT = -1e9
_FARTHEST = 900  # binades down to which a term keeps its digits beside another
_EXP_LIMIT = 2.0**20  # LN2_TAIL times more would lose bits that count


class Ball(NamedTuple):
    head: Lanes
    tail: Lanes
    radius: Lanes
    exponent: Lanes

    @property
    def size(self) -> Any:
        return abs(self.head) + abs(self.tail)

    @property
    def is_zero(self) -> Mask:
        return (self.head == 0) & (self.radius == 0)

    def normalised(self) -> Ball:
        """With the larger of head and radius from 1 to 2."""
        head, tail = two_sum(self.head, self.tail)
        largest, valid = maximum(abs(head), self.radius), self.radius < math.inf
        shift = largest.at_least(2.0**-1000).exponent().at_most(1022)
        scale = (-shift).power_of_two()
        head, tail = (where(valid, part * scale, 0) for part in (head, tail))
        exponent = where(valid & (largest > 0), self.exponent + shift, _ZERO_EXPONENT)
        return Ball(head, tail, where(valid, self.radius * _GROWTH * scale, self.radius), exponent)

    def at(self, exponent: Any) -> Ball:
        """Under an exponent that is no smaller than its own."""
        gap = self.exponent - exponent
        scale, lost = gap.at_least(-_FARTHEST).power_of_two(), gap < -_FARTHEST
        radius = where(lost, self.radius + self.size, self.radius) * scale
        return Ball(*(where(lost, 0, part * scale) for part in self[:2]), radius, exponent)  # type: ignore[call-arg]

    def unless(self, mask: Mask, other: Ball) -> Ball:
        return Ball(
            *(where(mask, then, otherwise) for then, otherwise in zip(other, self, strict=True))
        )

    def valid_if(self, certain: Mask, impossible: Mask) -> Ball:
        radius = where(certain, self.radius, where(impossible, math.inf, math.nan))
        return self._replace(radius=radius)

    def exported(self) -> Ball:
        """As plain floats, which may overflow. A nonzero radius stays so."""
        first = self.exponent.at_least(-1000).at_most(1000)
        scales = (
            (self.exponent - first).at_least(-1000).at_most(1000).power_of_two(),
            first.power_of_two(),
        )
        head, tail, radius = (part * scales[0] * scales[1] for part in self[:3])
        huge = abs(head) == math.inf
        unsure = (radius == math.inf) & (self.radius < math.inf)
        radius = where(unsure, math.nan, where(self.radius > 0, radius.at_least(5e-324), radius))
        radius = where(huge, where(self.radius < 0.5, 0, math.nan), radius)
        return Ball(head, where(huge, 0, tail), radius, head.like(0))


def negative(x: Ball) -> Ball:
    return Ball(-x.head, -x.tail, x.radius, x.exponent)


def add(a: Ball, b: Ball) -> Ball:
    exponent = maximum(a.exponent, b.exponent)
    a, b = a.at(exponent), b.at(exponent)
    heads, tails = two_sum(a.head, b.head), two_sum(a.tail, b.tail)
    middle = two_sum(heads.tail, tails.head)
    lost = abs(middle.tail) + abs(tails.tail)
    return Ball(heads.head, middle.head, a.radius + b.radius + lost, exponent)


def subtract(a: Ball, b: Ball) -> Ball:
    return add(a, negative(b))


def multiply(a: Ball, b: Ball) -> Ball:
    head, first, second = a.head * b.head, a.head * b.tail, a.tail * b.head
    tail = two_sum(a.head.fma(b.head, -head), first + second)
    lost = 3 * _UNIT * (abs(first) + abs(second)) + abs(tail.tail)
    spread = a.size * b.radius + (b.size + b.radius) * a.radius
    return Ball(head, tail.head, spread + lost, a.exponent + b.exponent)


def divide(a: Ball, b: Ball) -> Ball:
    head, room = a.head / b.head, abs(b.head) / 2
    rest, cross = (-head).fma(b.head, a.head), head * b.tail
    lost = 3 * _UNIT * (abs(rest) + abs(a.tail) + abs(cross))
    radius = (a.radius + abs(head) * b.radius + 2 * lost) / (abs(b.head) - b.radius)
    quotient = Ball(head, (rest + a.tail - cross) / b.head, radius, a.exponent - b.exponent)
    return quotient.valid_if(b.radius < room, b.is_zero)


def sqrt(x: Ball) -> Ball:
    half = (x.exponent / 2 - 0.25 + 1.5 * 2**52) - 1.5 * 2**52
    head, tail, radius = (part * (1 + x.exponent - 2 * half) for part in x[:3])
    root = abs(head).square_root()
    rest = (-root).fma(root, head)
    lost = 4 * _UNIT * (abs(rest) + abs(tail))
    result = Ball(root, (rest + tail) / (2 * root), (radius + lost) / root, half)
    return result.valid_if(head > 2 * radius, head < -2 * radius).unless(x.is_zero, x)


def exp(x: Ball) -> Ball:
    plain = x.at(maximum(x.exponent, x.head.like(0)))
    scale = plain.exponent.at_most(64).power_of_two()
    head, tail, radius = (part * scale for part in plain[:3])
    bounded = head.at_least(-_EXP_LIMIT).at_most(_EXP_LIMIT)
    k = bounded.multiples_of_ln2()
    rest = two_sum(k.fma(-LN2_HEAD, bounded), k.fma(-LN2_TAIL, tail))
    result = rest.sum(EXP)
    lost = _SERIES_ERROR * where(k == 0, abs(rest.head), 1) + 2 * _UNIT * abs(result.tail)
    usual = Ball(*result, lost + 4 * radius, k)
    # An infinite constant or input lands here.
    zero = head.like(0)
    tiny = Ball(zero, zero, head.like(1), head.like(-_EXP_LIMIT))
    usual = usual.valid_if((radius < 0.5) & (head == bounded), zero > 0)
    return usual.unless(head + radius < -_EXP_LIMIT, tiny)


def log(x: Ball) -> Ball:
    k = (abs(x.head).at_least(0.25) * math.sqrt(2)).exponent()
    near_one, zero = DoubleDouble(*x[:2]).scaled((-k).power_of_two()), k.like(0)
    excess = two_sum(near_one.head - 1, near_one.tail)
    s = excess.over(excess.plus(DoubleDouble(k.like(2), zero)))
    whole = constant(k, LN2).times(DoubleDouble(x.exponent + k, zero))
    result = whole.plus(s.times(s.times(s).sum(ATANH)))
    radius = _SERIES_ERROR * abs(result.head) + 2 * x.radius / abs(x.head)
    impossible = x.is_zero | (x.head < -2 * x.radius)
    return Ball(*result, radius, zero).valid_if(x.head > 2 * x.radius, impossible)


def choose(x: Ball, below: Ball, at: Ball, above: Ball) -> Ball:
    """By the sign of x, taken as certain."""
    return at.unless(x.head < 0, below).unless(x.head > 0, above)


def has_sign(x: Ball) -> Mask:
    clear: Mask = abs(x.head) > x.radius * _GROWTH
    return clear | (x.radius == 0)


def hull(below: Ball, at: Ball, above: Ball) -> Ball:
    exponent = maximum(maximum(below.exponent, above.exponent), at.exponent)
    centre, *others = (ball.at(exponent) for ball in (at, below, above))
    radius = centre.radius
    for other in others:
        radius = (
            radius + abs(other.head - centre.head) + abs(other.tail - centre.tail) + other.radius
        )
    # A branch with no value may not be the one that is taken.
    return centre._replace(radius=where(radius < math.inf, radius, math.nan))
