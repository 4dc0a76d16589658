"""Balls of float64 in NumPy arrays: the table's operations, for one large call.

The compiled oracle runs an example in each lane and keeps every scalar of the graph for each, which
a batch of real size cannot afford. These balls are wider, but like those they hold the true value.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from lossprobe.graph.operations import OPERATIONS

HUGE = 2.0**500
"""Stands for an infinite input or constant, so that results are limits."""
NEAR_HUGE = 2.0**450
ROUNDING = 2.0**-52  # twice the unit roundoff
_LIBM = 2.0**-49  # 8 ULP
_FLOOR = 1e-300  # more than an underflow loses


class Ball:
    """Values within `radius` of `mid`. The radius is None if all are exact, and NaN or infinite
    where no value is known.
    """

    __array_ufunc__ = None

    def __init__(self, mid: Any, radius: Any = None) -> None:
        self.mid, self.radius = mid, radius

    @property
    def ids(self) -> Ball:
        """The table's slopes ask `m.number` about this."""
        return self

    @property
    def reach(self) -> Any:
        return 0.0 if self.radius is None else self.radius

    @property
    def is_zero(self) -> Any:
        return (self.mid == 0) & (self.reach == 0)

    def __neg__(self) -> Ball:
        return Ball(-self.mid, self.radius)

    def __add__(self, other: Any) -> Ball:
        other = lift(other)
        mid = self.mid + other.mid
        if self.radius is not None or other.radius is not None:
            return _rounded(mid, self.radius, other.radius)
        part = mid - self.mid  # Knuth's two-sum, so that arithmetic on labels stays exact
        lost = np.abs((self.mid - (mid - part)) + (other.mid - part))
        return Ball(mid, lost if lost.any() else None)

    def __mul__(self, other: Any) -> Ball:
        other = lift(other)
        mid = self.mid * other.mid
        if _is_short(self) and _is_short(other):
            return Ball(mid)
        product = _rounded(
            mid,
            None if self.radius is None else self.radius * (np.abs(other.mid) + other.reach),
            None if other.radius is None else other.radius * np.abs(self.mid),
        )
        if not np.all(mid):
            product.radius = product.radius + _FLOOR * ~(self.is_zero | other.is_zero)
        return product

    def __truediv__(self, other: Any) -> Ball:
        other = lift(other)
        mid, least = self.mid / other.mid, np.maximum(np.abs(other.mid) - other.reach, 0)
        spread = (self.reach + np.abs(mid) * other.reach) / least
        return _rounded(mid, spread, None if np.all(mid) else _FLOOR * ~self.is_zero)

    def __sub__(self, other: Any) -> Ball:
        return self + -lift(other)

    def __rsub__(self, other: Any) -> Ball:
        return lift(other) - self

    def __rtruediv__(self, other: Any) -> Ball:
        return lift(other) / self

    __radd__, __rmul__ = __add__, __mul__


def lift(value: Any) -> Ball:
    return value if isinstance(value, Ball) else Ball(np.float64(value))


def _is_short(x: Ball) -> bool:
    """Two exact float32s have an exact product."""
    return x.radius is None and bool((x.mid.astype(np.float32) == x.mid).all())


def _rounded(mid: Any, *spreads: Any, by: float = ROUNDING) -> Ball:
    radius = np.abs(mid)
    radius *= by
    for spread in spreads:
        if spread is not None:
            radius += spread
    return Ball(mid, radius)


def _chosen(condition: Any, then: Ball, otherwise: Ball) -> Ball:
    exact = then.radius is None and otherwise.radius is None
    radius = None if exact else np.where(condition, then.reach, otherwise.reach)
    return Ball(np.where(condition, then.mid, otherwise.mid), radius)


def _smooth(function: Callable[[Any], Any], x: Ball, steepest: Callable[[Any], Any]) -> Ball:
    """`steepest` gives the largest slope over the ball, from the ball's lowest end."""
    spread = None
    if x.radius is not None:
        spread = np.where(x.radius == 0, 0, x.radius * steepest(x.mid - x.radius))
    return _rounded(function(x.mid), spread, by=_LIBM)


def _each(function: Callable[[float], float]) -> Callable[[Any], Any]:
    return np.vectorize(function, otypes=[float])


class Operations:
    """What the table's forms and slopes call `m`."""

    lift = staticmethod(lift)

    def __getattr__(self, name: str) -> Callable[..., Ball]:
        operation = OPERATIONS[name]
        rule: Any = operation.form or operation.enclosure  # arithmetic has only the latter
        return lambda *operands: lift(rule(self, *map(lift, operands)))

    def case(self, x: Ball, *branches: Any) -> Ball:
        below, at, above = map(lift, branches)
        result = _chosen(x.mid > 0, above, below if at is below else _chosen(x.mid < 0, below, at))
        if x.radius is None or not (unsure := ~(np.abs(x.mid) > x.radius) & (x.radius != 0)).any():
            return result
        spread = 0 * x.radius
        for branch in (below, at, above):
            spread = np.maximum(spread, np.abs(branch.mid - result.mid) + branch.reach)
        return Ball(result.mid, np.where(unsure, spread, result.reach))

    def maximum(self, a: Any, b: Any) -> Ball:
        a, b = lift(a), lift(b)
        if a.radius is None and b.radius is None:
            return Ball(np.maximum(a.mid, b.mid))
        apart = np.abs(a.mid - b.mid) > 2 * (a.reach + b.reach)
        larger = np.where(a.mid > b.mid, a.reach, b.reach)
        return Ball(np.maximum(a.mid, b.mid), np.where(apart, larger, np.maximum(a.reach, b.reach)))

    def minimum(self, a: Any, b: Any) -> Ball:
        return -self.maximum(-lift(a), -lift(b))

    def abs(self, x: Ball) -> Ball:
        return Ball(np.abs(x.mid), x.radius)

    def chain(self, a: Any, b: Any) -> Ball:
        a, b = lift(a), lift(b)
        product: Ball = a * b
        if np.all(product.reach < np.inf):
            return product
        return _chosen(a.is_zero | b.is_zero, lift(0), product)

    def exp(self, x: Ball) -> Ball:
        mid = np.exp(x.mid)
        if x.radius is None:
            return _rounded(mid, _FLOOR, by=_LIBM)
        if np.all(x.radius < 0.5):
            return _rounded(mid, 2 * x.radius * mid, _FLOOR, by=_LIBM)
        return _rounded(mid, x.radius * np.exp(x.mid + x.radius), _FLOOR, by=_LIBM)

    def expm1(self, x: Ball) -> Ball:
        return _smooth(np.expm1, x, lambda _: np.exp(x.mid + x.reach))

    def log(self, x: Ball) -> Ball:
        return _smooth(np.log, x, lambda low: 1 / np.maximum(low, 0))

    def log1p(self, x: Ball) -> Ball:
        return _smooth(np.log1p, x, lambda _: 1 / np.maximum(1 + x.mid - 2 * x.reach, 0))

    def sqrt(self, x: Ball) -> Ball:
        return _smooth(np.sqrt, x, lambda _: 1 / np.sqrt(np.maximum(x.mid, x.reach)))

    def sin(self, x: Ball) -> Ball:
        return _smooth(np.sin, x, lambda _: 1)

    def cos(self, x: Ball) -> Ball:
        return _smooth(np.cos, x, lambda _: 1)

    def arctan(self, x: Ball) -> Ball:
        return _smooth(np.arctan, x, lambda _: 1)

    def short_erf(self, x: Ball) -> Ball:
        return _smooth(_each(math.erf), x, lambda _: 2)

    def short_erfc(self, x: Ball) -> Ball:
        return _smooth(_each(math.erfc), x, lambda low: 2 * np.exp(-(np.maximum(low, 0) ** 2)))

    def floor(self, x: Ball) -> Ball:
        if x.radius is None:
            return Ball(np.floor(x.mid))
        reach = x.radius + ROUNDING * np.abs(x.mid) * (x.radius > 0)
        return Ball(np.floor(x.mid), np.floor(x.mid + reach) - np.floor(x.mid - reach))

    def infinite(self, x: Ball) -> Ball:
        return self.case(self.abs(x) - NEAR_HUGE, 0, 0, 1)

    def unknown(self, x: Ball) -> Ball:
        return Ball(x.mid, np.full(np.shape(x.mid), np.nan))

    def within(self, radius: float) -> Ball:
        return Ball(np.float64(0), np.float64(radius))

    def ratio(self, value: Fraction) -> Ball:
        return _rounded(np.float64(value))

    def pi(self) -> Ball:
        return _rounded(np.float64(math.pi))

    def value_of(self, x: Ball) -> float | None:
        first = float(np.ravel(x.mid)[0])
        return first if x.radius is None and np.all(x.mid == first) else None

    number = value_of
