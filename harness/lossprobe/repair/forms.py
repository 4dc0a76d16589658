"""How each operation is written in each library.

A form is the library's own call, or text in other operations. `$` marks a full name, which is
written as the file imports it.
"""

from typing import NamedTuple

_ELEMENTWISE = "exp log log1p expm1 sqrt abs tanh cosh sinh cos sin sign"


def _calls(module: str, names: str) -> dict[str, str]:
    """`ours=theirs` where the names differ."""
    pairs = (name.partition("=") for name in names.split())
    return {ours: f"${module}.{theirs or ours}(...)" for ours, _, theirs in pairs}


def _reductions(
    module: str, names: str, keywords: str = "axis={1}, keepdims={2}"
) -> dict[str, str]:
    return {
        name: call.replace("...", f"{{0}}, {keywords}")
        for name, call in _calls(module, names).items()
    }


def _like_numpy(module: str) -> dict[str, str]:
    return {
        **_calls(module, f"{_ELEMENTWISE} arccos where logaddexp maximum minimum"),
        **_reductions(module, "sum mean prod max"),
        "hypot1": f"${module}.hypot({{0}}, 1)",
        "infinity": f"${module}.inf",
        "log_size": f"$math.log(${module}.size({{0}}))",
    }


OPERATORS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "power": "{0} ** {1}",
    "negative": "-{0}",
    "both": "{0} & {1}",
    "equal": "{0} == {1}",
    "greater": "{0} > {1}",
    "at_least": "{0} >= {1}",
    "less": "{0} < {1}",
    "at_most": "{0} <= {1}",
    "log_number": "$math.log({0})",
    "unless_zero": "{1} if {0} else 0",
}
_F = "torch.nn.functional"
CALLS = {
    "torch": {
        **_calls("torch", f"{_ELEMENTWISE} arccos=acos where logaddexp sigmoid"),
        **_calls(_F, "log_sigmoid=logsigmoid bce_with_logits=binary_cross_entropy_with_logits"),
        **_reductions("torch", "sum mean prod logsumexp", "dim={1}, keepdim={2}"),
        **_reductions("torch", "softmax log_softmax", "dim={1}"),
        **_reductions("torch.linalg", "norm=vector_norm", "dim={1}, keepdim={2}"),
        "maximum": "$torch.clamp({0}, min={1})",
        "minimum": "$torch.clamp({0}, max={1})",
        "flatten": "{0}.flatten()",
        "kl_div_of_logs": f"${_F}.kl_div(..., log_target=True)",
        "hypot1": "$torch.hypot({0}, $torch.ones_like({0}))",
        "stop_gradient": "{0}.detach()",
        "infinity": "$torch.inf",
        "log_size": "$math.log({0}.numel())",
    },
    "jax": {
        **_like_numpy("jax.numpy"),
        **_calls("jax.nn", "sigmoid softplus log_sigmoid"),
        **_calls("jax.lax", "stop_gradient"),
        **_reductions("jax.nn", "logsumexp"),
        **_reductions("jax.nn", "softmax log_softmax", "axis={1}"),
    },
    "numpy": {
        **_like_numpy("numpy"),
        "softplus": "$numpy.logaddexp(0, {0})",
        "stop_gradient": "{0}",
    },
    "tensorflow": {
        **_calls("tensorflow.math", f"{_ELEMENTWISE} arccos=acos maximum minimum"),
        **_calls("tensorflow.math", "sigmoid softplus log_sigmoid"),
        **_calls("tensorflow", "where stop_gradient"),
        **_reductions(
            "tensorflow",
            "sum=reduce_sum mean=reduce_mean prod=reduce_prod logsumexp=reduce_logsumexp",
        ),
        **_reductions("tensorflow.nn", "softmax log_softmax", "axis={1}"),
        "infinity": "$math.inf",
    },
    "keras": {
        **_calls("keras.ops", f"{_ELEMENTWISE} arccos where logaddexp maximum minimum"),
        **_calls("keras.ops", "sigmoid softplus log_sigmoid stop_gradient"),
        **_reductions("keras.ops", "sum mean prod logsumexp"),
        **_reductions("keras.ops", "softmax log_softmax", "axis={1}"),
        "infinity": "$math.inf",
    },
    "math": {
        **_calls("math", _ELEMENTWISE.replace("abs", "").removesuffix("sign")),
        "abs": "abs({0})",
        "where": "{1} if {0} else {2}",
        "hypot1": "$math.hypot({0}, 1)",
    },
}
IMPORTS = {
    "jax.numpy": ("jnp", "import jax.numpy as jnp"),
    "numpy": ("np", "import numpy as np"),
    "tensorflow": ("tf", "import tensorflow as tf"),
}
"""The usual names, for a file that has none yet."""

PLAIN = {
    "softplus": "-log_sigmoid(-x)",  # torch's softplus returns x itself from 20 on
    "log1mexp": "log(-expm1(x))",
    "log_cosh": "logaddexp(x, -x) - 0.6931471805599453",
    "exp_remainder": "expm1(x) - x",
    "sigmoid": "1 / (1 + exp(-x))",
    "logaddexp": "y + softplus(x - y)",
    "hypot1": "sqrt(1 + x * x)",
    "norm": "safe_sqrt(sum(x ** 2, y, z))",
    "softmax": "exp(log_softmax(x, y))",
}
"""For a library that has no call of its own. The arguments are x, y and z."""


class Helper(NamedTuple):
    """A function to add to the file, for an operation that needs more than an expression."""

    parameters: str
    summary: str
    body: str
    always: bool = False
    """Whether it serves only libraries without a call, and those even where a site is plain."""


# A discarded branch still has a gradient, and 0 * inf is NaN: so each gets a harmless input.
HELPERS = {
    "softplus": Helper(
        "x",
        "log(1 + exp(x)), accurate in value and gradient.",
        """
        return where(x > 0, x, 0.0) + log1p(exp(where(x > 0, -x, x)))
        """,
    ),
    "sigmoid": Helper(
        "x",
        "1 / (1 + exp(-x)), accurate in value and gradient.",
        """
        tail = exp(where(x > 0, -x, x))
        return where(x > 0, 1.0, tail) / (1 + tail)
        """,
    ),
    "log1mexp": Helper(
        "x",
        "log(1 - exp(x)), accurate in value and gradient.",
        """
        near = x > -0.693
        close = log(-expm1(where(near, x, -1.0)))
        return where(near, close, log1p(-exp(where(near, -1.0, x))))
        """,
    ),
    "log_cosh": Helper(
        "x",
        "log(cosh(x)), accurate in value and gradient.",
        """
        size = abs(x)
        small = log1p(2 * sinh(where(size < 1, x, 0.0) / 2) ** 2)
        large = size - 0.6931471805599453 + log1p(exp(-2 * size))
        return where(size < 1, small, large)
        """,
    ),
    "exp_remainder": Helper(
        "x",
        "exp(x) - 1 - x, by its series where the terms would cancel.",
        """
        near = where(abs(x) < 1, x, 0.0)
        series = 1
        for order in range(19, 2, -1):
            series = 1 + series * near / order
        return where(abs(x) < 1, near * near / 2 * series, expm1(x) - x)
        """,
    ),
    "safe_sqrt": Helper(
        "x",
        "sqrt(x), with a gradient of 0 at 0.",
        """
        return sqrt(where(x == 0, 0.0, x))
        """,
        always=True,
    ),
    "log_softmax": Helper(
        "x, axis",
        "log(softmax(x)), with no overflow.",
        """
        shifted = x - max(x, axis, True)
        return shifted - log(sum(exp(shifted), axis, True))
        """,
        always=True,
    ),
    "logsumexp": Helper(
        "x, axis, keepdims",
        "log(sum(exp(x))), with no overflow.",
        """
        rest = sum(exp(x - max(x, axis, True)), axis, keepdims)
        return max(x, axis, keepdims) + log(rest)
        """,
        always=True,
    ),
}


class Widening(NamedTuple):
    """How to compute in float32 at the least."""

    common: str
    """The dtype that two arrays give."""
    wide: str
    cast: str


WIDENINGS = {
    "torch": Widening(
        "$torch.result_type({0}, {1})", "$torch.promote_types({0}, $torch.float32)", "{0}.to({1})"
    ),
    "jax": Widening(
        "$jax.numpy.result_type({0}, {1})",
        "$jax.numpy.promote_types({0}, $jax.numpy.float32)",
        "{0}.astype({1})",
    ),
    "numpy": Widening(
        "$numpy.result_type({0}, {1})",
        "$numpy.promote_types({0}, $numpy.float32)",
        "$numpy.asarray({0}, {1})[()]",
    ),
    "tensorflow": Widening(
        "{0}.dtype",
        "{0} if {0} == $tensorflow.float64 else $tensorflow.float32",
        "$tensorflow.cast({0}, {1})",
    ),
}
