"""The rewrite rules. Each is an identity wherever its left side has a value.

A variable stands for any term, except: `e` and `f` have a stable logarithm by `LOGARITHMS`, as has
`1 + u`; `m` is a boolean mask; `c` is a Python number, and `g` one that is not whole; `v` is an
array, `s` one with no sign in front, and `w` one with no floor; `y` is a log-probability.
A reduction takes its axis and whether it keeps it.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    pattern: str
    result: str
    note: str = ""
    """What a reader of the patch must know of it."""


def _rules(table: str) -> tuple[Rule, ...]:
    return tuple(Rule(*map(str.strip, line.split("->"))) for line in table.strip().splitlines())


NAMES = _rules("""
    exp(x) / (1 + exp(x))                       -> sigmoid(x)
    1 / (1 + exp(-x))                           -> sigmoid(x)
    exp(x) / sum(exp(x), k, True)               -> softmax(x, k)
    log(1 + exp(x))                             -> softplus(x)
    log1p(exp(x))                               -> softplus(x)
    (exp(x) - exp(-x)) / (exp(x) + exp(-x))     -> tanh(x)
    (exp(2 * x) - 1) / (exp(2 * x) + 1)         -> tanh(x)
    (exp(x) + exp(-x)) / 2                      -> cosh(x)
    0.5 * (exp(x) + exp(-x))                    -> cosh(x)
""")
"""Operations that are written out by hand."""

SPELLINGS = _rules("""
    where(x >= 0, x, 0)     -> maximum(x, 0)
    where(x > 0, x, 0)      -> maximum(x, 0)
    where(x < 0, 0, x)      -> maximum(x, 0)
    where(x >= 0, -x, x)    -> -abs(x)
    where(x > 0, -x, x)     -> -abs(x)
    where(x < 0, x, -x)     -> -abs(x)
    x ** 0.5                -> sqrt(x)
    logaddexp(0, x)         -> softplus(x)
    logaddexp(x, 0)         -> softplus(x)
""")
"""Other ways to say the same, which are no reason for a patch."""

LOGARITHMS = _rules("""
    log(exp(x))             -> x
    log(sigmoid(x))         -> -softplus(-x)
    log(1 - sigmoid(x))     -> -softplus(x)
    log(softmax(x, k))      -> log_softmax(x, k)
    log(1 + exp(x))         -> softplus(x)
    log(1 - exp(x))         -> log1mexp(x)
    log(-expm1(x))          -> log1mexp(x)
    log(exp(x) - 1)         -> x + log1mexp(-x)
    log(expm1(x))           -> x + log1mexp(-x)
    log(cosh(x))            -> log_cosh(x)
    log(1 - tanh(x) ** 2)   -> -2 * log_cosh(x)
    log(1 + tanh(x))        -> 0.6931471805599453 - softplus(-2 * x)
    log(1 - tanh(x))        -> 0.6931471805599453 - softplus(2 * x)
    log(e * m)              -> where(m, log(e), -infinity())
    log(e * a)              -> log(e) + log(a)
    log(e / a)              -> log(e) - log(a)
    log(a / e)              -> log(a) - log(e)
    log(e * b / a)          -> log(e) + log(b / a)
    log(e ** a)             -> a * log(e)
    log(e + f)              -> logaddexp(log(e), log(f))
    log(1 + e)              -> softplus(log(e))
    log(sum(e, k, d))       -> logsumexp(log(e), k, d)
    log(mean(e, None, d))   -> logsumexp(log(e), None, d) - log_size(log(e))
    log(prod(a, k, d))      -> sum(log(a), k, d)
    log(where(a, e, f))     -> where(a, log(e), log(f))
    log(where(a, e, 1 - e)) -> where(a, log(e), log(1 - e))
""")
"""Logarithms that need not wait for an exponential to round."""

_OTHERS = _rules("""
    log1p(u)                                            -> log(1 + u)
    log(1 + x)                                          -> log1p(x)
    log(x ** 2)                                         -> 2 * log(abs(x))
    log(a) - log(a + b)                                 -> -log1p(b / a)
    arctanh(tanh(x))                                    -> x
    binary_cross_entropy(sigmoid(x), z, r)              -> bce_with_logits(x, z, r)
    kl_div(x, e, r)                                     -> kl_div_of_logs(x, log(e), r)
    xlogy(a, e)                                         -> a * log(e)
    maximum(x, 0) + softplus(-abs(x)) - x * z           -> z * softplus(-x) + (1 - z) * softplus(x)
    softplus(x) - x * z                                 -> z * softplus(-x) + (1 - z) * softplus(x)
    softplus(-x) + x - x * z                            -> z * softplus(-x) + (1 - z) * softplus(x)
    softplus(-x) + x * (1 - z)                          -> z * softplus(-x) + (1 - z) * softplus(x)
    maximum(x, 0) + softplus(-abs(x))                   -> softplus(x)
    x + softplus(-2 * x) - 0.6931471805599453           -> log_cosh(x)
    softplus(x) - x                                     -> softplus(-x)
    x - logsumexp(x, k, True)                           -> log_softmax(x, k)
    1 - sigmoid(x) * z - (1 - sigmoid(x)) * (1 - z)     -> z * sigmoid(-x) + (1 - z) * sigmoid(x)
    1 - sigmoid(x)                                      -> sigmoid(-x)
    1 - tanh(x) ** 2                                    -> 4 * sigmoid(2 * x) * sigmoid(-2 * x)
    1 - cos(x)                                          -> 2 * sin(x / 2) ** 2
    cosh(x) - 1                                         -> 2 * sinh(x / 2) ** 2
    exp(x) - 1 - x                                      -> exp_remainder(x)
    expm1(x) - x                                        -> exp_remainder(x)
    exp(x) - 1                                          -> expm1(x)
    sqrt(1 + x ** 2) - 1                                -> x * (x / (1 + hypot1(x)))
    sqrt(1 + x) - 1                                     -> x / (1 + sqrt(1 + x))
    sqrt(x ** 2)                                        -> abs(x)
    sqrt(sum(x ** 2, k, d))                             -> norm(x, k, d)
    mean(x ** 2, k, d) - mean(x, k, d) ** 2             -> mean((x - mean(x, k, True)) ** 2, k, d)
    exp(a) / exp(b)                                     -> exp(a - b)
    a - a                                               -> 0
    a / a                                               -> 1
""")
IDENTITIES = (*LOGARITHMS, *NAMES, *_OTHERS)
"""In the order in which they are tried."""

_NO_SLOPE = "Where a root is taken of exactly 0, the gradient through it is now 0."
AT_SINGULARITIES: dict[Rule, tuple[str, ...]] = {
    Rule("sqrt(v)", "sqrt(where(v <= 0, 0.0, v))", _NO_SLOPE): ("nan", "overflow", "undefined"),
    Rule("v ** g", "where(v == 0, 0.0, v) ** g", _NO_SLOPE): ("nan", "overflow", "undefined"),
    Rule(
        "arccos(v)",
        "arccos(where(abs(v) >= 1, stop_gradient(sign(v)), v))",
        "Where an arc cosine is taken of 1 or -1, the gradient through it is now 0.",
    ): ("nan", "overflow", "undefined"),
    Rule("v * log(a)", "v * log(where((v == 0) & (a == 0), 1.0, a))"): ("nan", "undefined"),
    Rule("v * log1p(a)", "v * log1p(where((v == 0) & (a == -1), 0.0, a))"): ("nan", "undefined"),
    Rule("v * y", "v * where(v == 0, 0.0, y)"): ("nan", "infinite-input"),
    Rule("c * y", "unless_zero(c, c * y)"): ("infinite-input",),
    Rule("exp(a - s)", "exp(a - where(s == -infinity(), 0.0, s))"): ("infinite-input",),
    Rule("a / w", "a / where((a == 0) & (w == 0), 1, w)", "It gives 0 for 0 / 0."): (
        "nan",
        "undefined",
    ),
}
"""Each changes only the points at which floats give no value or slope, and is tried for these
kinds of finding."""
