"""What each operation means in exact arithmetic. Every library's tracer uses this one table."""

from collections.abc import Callable
from typing import Any

from lossprobe_references import bce_logits, bce_probs, log_sigmoid, sigmoid, softplus
from lossprobe_references.precision import Context, Real


def _divide(mp: Context, a: Real, b: Real) -> Real:
    return a / b if b else a * mp.inf


def _power(mp: Context, a: Real, b: Real) -> Real:
    return mp.inf if not a and b < 0 else a**b


def _largest(mp: Context, *values: Real) -> Real:
    return mp.nan if any(map(mp.isnan, values)) else max(values)


def _times_log(mp: Context, a: Real, logarithm: Real) -> Real:
    return a * logarithm if a else a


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
    "abs": lambda mp, a: abs(a),
    "sign": lambda mp, a: mp.sign(a),
    "cast": lambda mp, a: a,
    "exp": lambda mp, a: mp.exp(a),
    "exp2": lambda mp, a: mp.power(2, a),
    "expm1": lambda mp, a: mp.expm1(a),
    "log": lambda mp, a: mp.log(a),
    "log2": lambda mp, a: mp.log(a, 2),
    "log10": lambda mp, a: mp.log10(a),
    "log1p": lambda mp, a: mp.log1p(a),
    "tanh": lambda mp, a: mp.tanh(a),
    "cosh": lambda mp, a: mp.cosh(a),
    "erf": lambda mp, a: mp.erf(a),
    "erfc": lambda mp, a: mp.erfc(a),
    "maximum": _largest,
    "minimum": lambda mp, *values: -_largest(mp, *(-each for each in values)),
    "sum": lambda mp, *values: mp.fsum(values),
    "mean": lambda mp, *values: mp.fsum(values) / len(values),
    "product": lambda mp, *values: mp.fprod(values),
    # The tracer puts the branch that was taken first; the other is there to be tried instead.
    "where": lambda mp, taken, *_: taken,
    "sigmoid": sigmoid.value,
    "softplus": softplus.value,
    "log_sigmoid": log_sigmoid.value,
    "logaddexp": lambda mp, a, b: max(a, b) + softplus.value(mp, -abs(a - b)),
    "xlogy": lambda mp, a, b: _times_log(mp, a, mp.log(b)),
    "xlog1py": lambda mp, a, b: _times_log(mp, a, mp.log1p(b)),
    "bce_logits": bce_logits.value,
    "bce_probs": bce_probs.value,
    "sigmoid_backward": lambda mp, upstream, y: upstream * y * (1 - y),
    "tanh_backward": lambda mp, upstream, y: upstream * (1 - y * y),
    "softplus_backward": lambda mp, upstream, x: upstream * sigmoid.value(mp, x),
    "log_sigmoid_backward": lambda mp, upstream, x: upstream * sigmoid.value(mp, -x),
}
FUSED = {
    "softplus",
    "log_sigmoid",
    "sigmoid",
    "bce_logits",
    "bce_probs",
    "softplus_backward",
    "log_sigmoid_backward",
}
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
    **dict.fromkeys(("convert_element_type", "_to_copy", "positive"), "cast"),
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
