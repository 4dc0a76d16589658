"""What each operation means in exact arithmetic. Every library's tracer uses this one table."""

from collections.abc import Callable
from typing import Any

from lossprobe_references import log_sigmoid, sigmoid
from lossprobe_references.precision import Context, Real


def _divide(mp: Context, a: Real, b: Real) -> Real:
    return a / b if b else a * mp.inf


def _power(mp: Context, a: Real, b: Real) -> Real:
    return mp.inf if not a and b < 0 else a**b


def _largest(mp: Context, *values: Real) -> Real:
    return mp.nan if any(map(mp.isnan, values)) else max(values)


def _times_log(mp: Context, a: Real, logarithm: Real) -> Real:
    return a * logarithm if a else a


def _log_sum_exp(mp: Context, *values: Real) -> Real:
    *others, largest = sorted(values)
    if not mp.isfinite(largest):
        return largest
    return largest + mp.log1p(mp.fsum(mp.exp(path - largest) for path in others))


def _relative_entropy(mp: Context, a: Real, b: Real) -> Real:
    return _times_log(mp, a, mp.log(a) - mp.log(b))


MEANINGS: dict[str, Callable[..., Any]] = {
    "add": lambda mp, a, b: a + b,
    "subtract": lambda mp, a, b: a - b,
    "multiply": lambda mp, a, b: a * b,
    "divide": _divide,
    "power": _power,
    "negative": lambda mp, a: -a,
    "reciprocal": lambda mp, a: _divide(mp, mp.mpf(1), a),
    "square": lambda mp, a: a * a,
    "sqrt": lambda mp, a: mp.sqrt(a),
    "rsqrt": lambda mp, a: _divide(mp, mp.mpf(1), mp.sqrt(a)),
    "hypot": lambda mp, a, b: mp.hypot(a, b),
    "abs": lambda mp, a: abs(a),
    "sign": lambda mp, a: mp.sign(a),
    "copysign": lambda mp, a, b: -abs(a) if b < 0 else abs(a),
    "heaviside": lambda mp, a, at_zero: int(a > 0) if a else at_zero,
    "floor": lambda mp, a: mp.floor(a),
    "ceil": lambda mp, a: mp.ceil(a),
    "rint": lambda mp, a: mp.nint(a),
    "cast": lambda mp, a: a,
    "fused": lambda mp, modelled: modelled,
    "exp": lambda mp, a: mp.exp(a),
    "exp2": lambda mp, a: mp.power(2, a),
    "expm1": lambda mp, a: mp.expm1(a),
    "log": lambda mp, a: mp.log(a),
    "log2": lambda mp, a: mp.log(a, 2),
    "log10": lambda mp, a: mp.log10(a),
    "log1p": lambda mp, a: mp.log1p(a),
    "tanh": lambda mp, a: mp.tanh(a),
    "sinh": lambda mp, a: mp.sinh(a),
    "cosh": lambda mp, a: mp.cosh(a),
    "arcsinh": lambda mp, a: mp.asinh(a),
    "arctanh": lambda mp, a: mp.atanh(a),
    "ndtr": lambda mp, a: mp.ncdf(a),
    "erf": lambda mp, a: mp.erf(a),
    "erfc": lambda mp, a: mp.erfc(a),
    "maximum": _largest,
    "minimum": lambda mp, *values: -_largest(mp, *(-value for value in values)),
    "sum": lambda mp, *values: mp.fsum(values),
    "mean": lambda mp, *values: mp.fsum(values) / len(values),
    "product": lambda mp, *values: mp.fprod(values),
    # The tracer puts the branch that was taken first; the other is there to be tried instead.
    "where": lambda mp, taken, *_: taken,
    "sigmoid": sigmoid.value,
    "log_sigmoid": log_sigmoid.value,
    "logit": lambda mp, a: mp.log(a) - mp.log1p(-a),
    "logaddexp": _log_sum_exp,
    "logaddexp2": lambda mp, a, b: _log_sum_exp(mp, a * mp.ln2, b * mp.ln2) / mp.ln2,
    "xlogy": lambda mp, a, b: _times_log(mp, a, mp.log(b)),
    "xlog1py": lambda mp, a, b: _times_log(mp, a, mp.log1p(b)),
    "entr": lambda mp, a: -_times_log(mp, a, mp.log(a)),
    "rel_entr": _relative_entropy,
    "sigmoid_backward": lambda mp, upstream, y: upstream * y * (1 - y),
    "tanh_backward": lambda mp, upstream, y: upstream * (1 - y * y),
    "log_sigmoid_backward": lambda mp, upstream, x: upstream * sigmoid.value(mp, -x),
}
FUSED = {"fused", "sigmoid", "log_sigmoid", "log_sigmoid_backward", "logit", "rel_entr"}
"""Several steps in one kernel. If one is at fault, which step is not ours to say."""

# Other libraries' names for the same operations.
ALIASES = {
    "add_any": "add",
    "sub": "subtract",
    "mul": "multiply",
    **dict.fromkeys(("div", "true_divide"), "divide"),
    **dict.fromkeys(("pow", "integer_pow", "float_power"), "power"),
    "neg": "negative",
    **dict.fromkeys(("absolute", "fabs"), "abs"),
    "sgn": "sign",
    **dict.fromkeys(("convert_element_type", "positive"), "cast"),
    "asinh": "arcsinh",
    "atanh": "arctanh",
    "special_xlog1py": "xlog1py",
    **dict.fromkeys(("max", "amax", "fmax", "clamp_min", "reduce_max"), "maximum"),
    **dict.fromkeys(("min", "amin", "fmin", "clamp_max", "reduce_min"), "minimum"),
    "reduce_sum": "sum",
    **dict.fromkeys(("prod", "reduce_prod"), "product"),
    **dict.fromkeys(("expit", "logistic"), "sigmoid"),
    **dict.fromkeys(("log_expit", "log_sigmoid_forward"), "log_sigmoid"),
}


def apply(mp: Context, operation: str, arguments: list[Real]) -> Real:
    """NaN where the operation has no real value."""
    try:
        result = MEANINGS[operation](mp, *arguments)
    except (ArithmeticError, ValueError):
        return mp.nan
    return mp.nan if isinstance(result, mp.mpc) else mp.mpf(result)
