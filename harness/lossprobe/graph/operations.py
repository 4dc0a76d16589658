"""The table of operations: what each means, and its enclosure, slopes and compiled form.

A `form` builds the operation from others through `m`, which is a graph, the compiler or the
enclosures. Those with no form are the compiled oracle's own instructions. `m.case(x, below, at,
above)` chooses by the sign of x, and `m.within(r)` is any number from -r to r.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from lossprobe_references import log_sigmoid, sigmoid
from lossprobe_references.precision import Context, Real

Rule = Callable[..., Any]

# B(2k), for Stirling's series. From 16 on, the next term is under 2^-66.
_BERNOULLI = [
    Fraction(*pair)
    for pair in (
        *((1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66)),
        *((-691, 2730), (7, 6), (-3617, 510), (43867, 798)),
    )
]
_SHIFT = 16
_TINY = 2.0**-70
_LARGEST_PRODUCT = 64  # the highest power that is multiplied out
_BCE_FLOOR, _BCE_EPSILON = -100, 1e-12  # as torch documents and differentiates it


class Operation(NamedTuple):
    exact: Rule
    """(mp, arguments), in mpmath."""
    slopes: tuple[Rule | float | None, ...]
    """For each argument a number, (m, result, arguments), or None if no gradient passes."""
    form: Rule | None = None
    enclosure: Rule | None = None
    """(m, arguments), on python-flint's balls, where the form would be slower or wider."""
    printed: str = ""
    """In Python, if it is not called by its name."""


def _divide(mp: Context, a: Real, b: Real) -> Real:
    return a / b if b else a * mp.inf


def _times(a: Real, factor: Callable[[], Real]) -> Real:
    return a * factor() if a else a


def _largest(mp: Context, a: Real, b: Real) -> Real:
    return mp.nan if mp.isnan(a) or mp.isnan(b) else max(a, b)


def _test(below: float, at: float, above: float) -> Operation:
    return Operation(
        lambda mp, x: mp.nan if mp.isnan(x) else above if x > 0 else below if x < 0 else at,
        (None,),
        lambda m, x: m.case(x, below, at, above),
    )


def _identity(slope: float | None = 1) -> Operation:
    return Operation(lambda mp, x: x, (slope,), lambda m, x: x)


def _smooth(exact: str, slope: Rule, form: Rule | None = None, ball: str = "") -> Operation:
    """One that mpmath and python-flint both have."""
    return Operation(
        lambda mp, x: getattr(mp, exact)(x),
        (slope,),
        form,
        lambda m, x: getattr(x, ball or exact)(),
    )


def _near_zero(m: Any, x: Any, usual: Any) -> Any:
    """For a function that is x to first order, and whose usual form cannot hold so small a tail."""
    return m.case(m.abs(x) - _TINY, x + x * x * m.within(1), usual, usual)


def _tail(m: Any, x: Any) -> Any:
    return m.exp(-m.abs(x))


def _power(m: Any, base: Any, exponent: Any) -> Any:
    power = m.value_of(exponent)
    if power is None or not (2 * power).is_integer() or abs(power) > _LARGEST_PRODUCT:
        at_zero = m.case(exponent, m.log(base), 1, 0)
        return m.case(base, m.log(base), at_zero, m.exp(exponent * m.log(base)))
    product = m.sqrt(base) if power % 1 else 1 + 0 * base
    for _ in range(int(abs(power))):
        product = product * base
    return 1 / product if power < 0 else product


def _power_slope(m: Any, _: Any, base: Any, exponent: Any) -> Any:
    power = m.number(exponent.ids)
    exact = power is not None and Fraction(power - 1) == Fraction(power) - 1
    return m.chain(exponent, m.power(base, power - 1 if exact else exponent - 1))


def _tanh(m: Any, x: Any) -> Any:
    less_one = m.expm1(-2 * m.abs(x))
    size = -less_one / (2 + less_one)
    return m.case(x, -size, x, size)


def _series(m: Any, x: Any, coefficients: list[Fraction]) -> Any:
    """In powers of 1 / x^2, where the last term bounds all that follow."""
    step, total = 1 / (x * x), m.within(abs(float(coefficients[-1])))
    for coefficient in reversed(coefficients[:-1]):
        total = total * step + m.ratio(coefficient)
    return total


def _shifted(term: Callable[[Any], Any], x: Any) -> Any:
    return sum((term(x + k) for k in range(1, _SHIFT)), term(x))


def _lgamma(m: Any, x: Any) -> Any:
    far = x + _SHIFT
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    stirling = (far - 0.5) * m.log(far) - far + m.log(2 * m.pi()) / 2 + _series(m, far, terms) / far
    return stirling - m.log(math.prod((x + k for k in range(1, _SHIFT)), start=x)) + 0 * m.log(x)


def _digamma(m: Any, x: Any) -> Any:
    far, terms = x + _SHIFT, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    stirling = m.log(far) - 0.5 / far - _series(m, far, terms) / (far * far)
    return stirling - _shifted(lambda y: 1 / y, x) + 0 * m.log(x)


def _trigamma(m: Any, x: Any) -> Any:
    far = x + _SHIFT
    stirling = (1 + (0.5 + _series(m, far, _BERNOULLI) / far) / far) / far
    return stirling + _shifted(lambda y: 1 / (y * y), x) + 0 * m.log(x)


def _erfc(m: Any, x: Any) -> Any:
    """Beyond 20, where float64 is about to underflow, by its asymptotic series."""
    size = m.abs(x)
    terms = [Fraction(math.prod(range(-1, -2 * k, -2)), 2**k) for k in range(10)]
    far = m.exp(-size * size) / (size * m.sqrt(m.pi())) * _series(m, size, terms)
    tail = m.case(size - 20, m.short_erfc(size), far, far)
    return m.case(x, 2 - tail, 1, tail)


def _erf(m: Any, x: Any) -> Any:
    return m.case(m.abs(x) - 0.5, m.short_erf(x), *[1 - m.erfc(x)] * 2)


def _bell(m: Any, x: Any) -> Any:
    return 2 * m.exp(-m.square(x)) / m.sqrt(m.pi_like(x))


def _floored_bce(mp: Context, p: Real, z: Real) -> Real:
    return -z * max(mp.log(p), _BCE_FLOOR) - (1 - z) * max(mp.log1p(-p), _BCE_FLOOR)


def _floored_log(m: Any, p: Any, logarithm: Any) -> Any:
    return m.case(
        p - 2.0**-150, _BCE_FLOOR + 0 * m.sqrt(m.abs(p)), *[m.maximum(logarithm, _BCE_FLOOR)] * 2
    )


OPERATIONS: dict[str, Operation] = {
    "add": Operation(lambda mp, a, b: a + b, (1, 1), None, lambda m, a, b: a + b, "{} + {}"),
    "subtract": Operation(
        lambda mp, a, b: a - b,
        (1, -1),
        None,
        lambda m, a, b: 0 * a if a is b else a - b,
        "{} - {}",
    ),
    "multiply": Operation(
        lambda mp, a, b: a * b,
        (lambda m, y, a, b: b, lambda m, y, a, b: a),
        None,
        lambda m, a, b: a * b,
        "{} * {}",
    ),
    # The product of the chain rule: a part that does not count may have any slope, or none.
    "chain": Operation(
        lambda mp, a, b: a * b if a and b else 0,
        (lambda m, y, a, b: b, lambda m, y, a, b: a),
        None,
        lambda m, a, b: a if a.is_zero() else b if b.is_zero() else a * b,
        "{} * {}",
    ),
    "divide": Operation(
        _divide,
        (lambda m, y, a, b: 1 / b, lambda m, y, a, b: -y / b),
        None,
        lambda m, a, b: 1 + 0 * (a / b) if a is b else a / b,
        "{} / {}",
    ),
    "negative": Operation(lambda mp, x: -x, (-1,), None, lambda m, x: -x, "-{}"),
    "power": Operation(
        lambda mp, a, b: mp.inf if not a and b < 0 else a**b,
        (_power_slope, lambda m, y, a, b: m.xlogy(y, a)),
        _power,
        printed="{} ** {}",
    ),
    "square": Operation(lambda mp, x: x * x, (lambda m, y, x: 2 * x,), lambda m, x: x * x),
    "reciprocal": Operation(
        lambda mp, x: _divide(mp, mp.mpf(1), x), (lambda m, y, x: -y * y,), lambda m, x: 1 / x
    ),
    "sqrt": _smooth("sqrt", lambda m, y, x: 0.5 / y),
    "exp": _smooth("exp", lambda m, y, x: y),
    "log": _smooth("log", lambda m, y, x: 1 / x),
    "expm1": _smooth(
        "expm1", lambda m, y, x: m.exp(x), lambda m, x: _near_zero(m, x, m.exp(x) - 1)
    ),
    "log1p": _smooth(
        "log1p", lambda m, y, x: 1 / (1 + x), lambda m, x: _near_zero(m, x, m.log(1 + x))
    ),
    "tanh": _smooth("tanh", lambda m, y, x: 4 * m.sigmoid(2 * x) * m.sigmoid(-2 * x), _tanh),
    "sinh": _smooth("sinh", lambda m, y, x: m.cosh(x), lambda m, x: (m.expm1(x) - m.expm1(-x)) / 2),
    "cosh": _smooth("cosh", lambda m, y, x: m.sinh(x), lambda m, x: (m.exp(x) + m.exp(-x)) / 2),
    "arcsinh": _smooth(
        "asinh",
        lambda m, y, x: 1 / m.sqrt(1 + x * x),
        lambda m, x: m.case(x, -1, 0, 1) * m.log1p(m.abs(x) + x * x / (1 + m.sqrt(1 + x * x))),
    ),
    "arccosh": _smooth(
        "acosh",
        lambda m, y, x: 1 / m.sqrt((x - 1) * (x + 1)),
        lambda m, x: m.log1p(x - 1 + m.sqrt(x - 1) * m.sqrt(x + 1)),
    ),
    "arctanh": _smooth(
        "atanh",
        lambda m, y, x: 1 / ((1 - x) * (1 + x)),
        lambda m, x: (m.log1p(x) - m.log1p(-x)) / 2,
    ),
    "sin": _smooth("sin", lambda m, y, x: m.cos(x)),
    "cos": _smooth("cos", lambda m, y, x: -m.sin(x)),
    "arctan": _smooth("atan", lambda m, y, x: 1 / (1 + x * x)),
    "arcsin": _smooth(
        "asin",
        lambda m, y, x: 1 / m.sqrt((1 - x) * (1 + x)),
        lambda m, x: 2 * m.arctan(x / (1 + m.sqrt((1 - x) * (1 + x)))),
    ),
    "arccos": _smooth(
        "acos",
        lambda m, y, x: -1 / m.sqrt((1 - x) * (1 + x)),
        lambda m, x: m.case(1 + x, m.log(1 + x), m.pi(), 2 * m.arctan(m.sqrt((1 - x) / (1 + x)))),
    ),
    "erf": _smooth("erf", lambda m, y, x: _bell(m, x), _erf),
    "erfc": _smooth("erfc", lambda m, y, x: -_bell(m, x), _erfc),
    "lgamma": _smooth("loggamma", lambda m, y, x: m.digamma(x), _lgamma, "lgamma"),
    "digamma": _smooth("digamma", lambda m, y, x: m.trigamma(x), _digamma),
    "trigamma": Operation(
        lambda mp, x: mp.psi(1, x),
        (lambda m, y, x: m.unknown(x),),
        _trigamma,
        lambda m, x: m.lift(2).zeta(x),
    ),
    "pi_like": Operation(lambda mp, x: +mp.pi, (None,), lambda m, x: m.pi(), printed="pi"),
    "floor": Operation(lambda mp, x: mp.floor(x), (None,), None, lambda m, x: x.floor()),
    "abs": Operation(
        lambda mp, x: abs(x), (lambda m, y, x: m.sign(x),), lambda m, x: m.case(x, -x, x, x)
    ),
    "maximum": Operation(
        _largest,
        (lambda m, y, a, b: m.step(a - b), lambda m, y, a, b: m.step(b - a)),
        lambda m, a, b: m.case(m.subtract(a, b), b, a, a),
    ),
    "minimum": Operation(
        lambda mp, a, b: -_largest(mp, -a, -b),
        (lambda m, y, a, b: m.step(b - a), lambda m, y, a, b: m.step(a - b)),
        lambda m, a, b: m.case(m.subtract(a, b), a, a, b),
    ),
    "where": Operation(
        lambda mp, c, a, b: mp.nan if mp.isnan(c) else a if c else b,
        (None, lambda m, y, c, a, b: c, lambda m, y, c, a, b: 1 - c),
        lambda m, c, a, b: m.case(c, a, b, a),
    ),
    "sigmoid": Operation(
        sigmoid.value,
        (lambda m, y, x: y * m.sigmoid(-x),),
        lambda m, x: (lambda tail: m.case(x, tail, 1, 1) / (1 + tail))(_tail(m, x)),
        lambda m, x: 1 / (1 + m.exp(-x)),
    ),
    "log_sigmoid": Operation(
        log_sigmoid.value,
        (lambda m, y, x: m.sigmoid(-x),),
        lambda m, x: m.minimum(x, 0) - m.log1p(_tail(m, x)),
    ),
    "logaddexp": Operation(
        lambda mp, a, b: _largest(mp, a, b) + (mp.log1p(mp.exp(-abs(a - b))) if a != b else mp.ln2),
        (lambda m, y, a, b: m.sigmoid(a - b), lambda m, y, a, b: m.sigmoid(b - a)),
        lambda m, a, b: m.maximum(a, b) + m.log1p(_tail(m, a - b)),
    ),
    "xlogy": Operation(
        lambda mp, a, b: _times(a, lambda: mp.log(b)),
        (lambda m, y, a, b: m.log(b), lambda m, y, a, b: m.chain(a, 1 / b)),
        lambda m, a, b: m.case(a, (product := a * m.log(b)), 0, product),
    ),
    "xlog1py": Operation(
        lambda mp, a, b: _times(a, lambda: mp.log1p(b)),
        (lambda m, y, a, b: m.log1p(b), lambda m, y, a, b: m.chain(a, 1 / (1 + b))),
        lambda m, a, b: m.case(a, (product := a * m.log1p(b)), 0, product),
    ),
    # torch's binary cross-entropy, whose value and slope each have a guard of their own.
    "floored_bce": Operation(
        _floored_bce,
        (
            lambda m, y, p, z: (p - z) / m.maximum(p * (1 - p), _BCE_EPSILON),
            lambda m, y, p, z: m.log1p(-p) - m.log(p),
        ),
        lambda m, p, z: (
            -z * _floored_log(m, p, m.log(p)) - (1 - z) * _floored_log(m, 1 - p, m.log1p(-p))
        ),
    ),
    "sign": _test(-1, 0, 1),
    "step": _test(0, 0.5, 1),
    "positive": _test(0, 0, 1),
    "nonnegative": _test(0, 1, 1),
    "zero": _test(0, 1, 0),
    "infinite": Operation(
        lambda mp, x: int(abs(x) > mp.ldexp(1, 1100)),
        (None,),
        lambda m, x: m.case(m.abs(x) * 2.0**-550 - 2.0**550, 0, 0, 1),
    ),
    "undefined": Operation(lambda mp, x: int(mp.isnan(x)), (None,), lambda m, x: 0 * x),
    "stop_gradient": _identity(None),
    # These only mark where the library rounded a value: after a cast, or at the end of a kernel.
    **dict.fromkeys(("cast", "fused", "sum", "mean", "product"), _identity()),
}
TESTS = ("sign", "step", "positive", "nonnegative", "zero")
"""Their results jump where their argument is 0."""
MARKERS = ("cast", "fused", "sum", "mean", "product")
INFINITY_BITS = 1200
"""An infinite input or constant stands for 2^1200, so that results are limits."""


def apply(mp: Context, operation: str, arguments: list[Real]) -> Real:
    """In mpmath; NaN where the operation has no real value."""
    try:
        result = OPERATIONS[operation].exact(mp, *arguments)
    except ArithmeticError, ValueError, TypeError:
        return mp.nan
    return mp.nan if isinstance(result, mp.mpc) else mp.mpf(result)
