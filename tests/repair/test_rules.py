"""Each rule is an identity over the reals, and each form means the operation that it stands for."""

import operator
import textwrap

import mpmath
import numpy as np
import pytest

from lossprobe.repair import forms, rules
from lossprobe.repair.terms import filled, parsed

pytestmark = pytest.mark.quick


def each(function):
    return lambda *given: np.frompyfunc(function, len(given), 1)(*given)


exp, log = each(mpmath.exp), each(mpmath.log)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def bce(p, z, _):
    return -z * log(p) - (1 - z) * log(1 - p)


def reduction(function):
    return lambda x, axis, keep: function(x, axis=axis, keepdims=keep)


MEANINGS = {
    **{
        name: each(getattr(mpmath, name))
        for name in ["exp", "log", "log1p", "expm1", "sqrt", "tanh"]
    },
    **{name: each(getattr(mpmath, name)) for name in ["cosh", "sinh", "cos", "sin", "sign"]},
    **{name: reduction(getattr(np, name)) for name in ("sum", "mean", "prod", "max")},
    **{name: getattr(np, name) for name in ["abs", "where", "maximum", "negative", "equal"]},
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"divide": operator.truediv, "power": operator.pow, "both": operator.and_},
    **{
        "greater": operator.gt,
        "at_least": operator.ge,
        "less": operator.lt,
        "at_most": operator.le,
    },
    "arctanh": each(mpmath.atanh),
    "arccos": each(mpmath.acos),
    "sigmoid": sigmoid,
    "log_sigmoid": lambda x: log(sigmoid(x)),
    "softplus": lambda x: log(1 + exp(x)),
    "softmax": lambda x, axis: exp(x) / exp(x).sum(axis, keepdims=True),
    "log_softmax": lambda x, axis: x - log(exp(x).sum(axis, keepdims=True)),
    "logsumexp": lambda x, axis, keep: log(np.sum(exp(x), axis, keepdims=keep)),
    "logaddexp": lambda x, y: log(exp(x) + exp(y)),
    "log1mexp": lambda x: log(1 - exp(x)),
    "log_cosh": lambda x: log((exp(x) + exp(-x)) / 2),
    "exp_remainder": lambda x: exp(x) - 1 - x,
    "hypot1": lambda x: (1 + x * x) ** 0.5,
    "norm": lambda x, axis, keep: np.sum(x * x, axis, keepdims=keep) ** 0.5,
    "safe_sqrt": lambda x: x**0.5,
    "log_size": lambda x: mpmath.log(x.size),
    "xlogy": lambda x, y: x * log(y),
    "binary_cross_entropy": bce,
    "bce_with_logits": lambda x, z, rest: bce(sigmoid(x), z, rest),
    "kl_div": lambda x, target, _: target * (log(target) - x),
    "kl_div_of_logs": lambda x, target, _: exp(target) * (target - x),
    "infinity": lambda: mpmath.inf,
    "stop_gradient": lambda x: x,
    "unless_zero": lambda factor, value: value if np.any(factor) else 0,
}


def value_of(term, variables):
    if term.operation in ("literal", "variable"):
        return variables[term.value] if term.operation == "variable" else term.value
    return MEANINGS[term.operation](*(value_of(part, variables) for part in term.arguments))


def drawn(seed, low, high):
    return each(mpmath.mpf)(np.random.default_rng(seed).uniform(low, high, (2, 3)))


def assert_same(left, right, variables, within=1e-15):
    """Wherever the left side is real. ln 2 stands in the rules as a float64."""
    compared = 0
    for seed, (low, high) in enumerate([(0.05, 0.95), (-0.95, -0.05), (1.1, 30), (-30, -1.1)]):
        given = {name: drawn([seed, at], 0.1, 0.9) for at, name in enumerate("abcefgsuvwyz")}
        given |= {"x": drawn(seed, low, high), "k": 1, "d": True, "r": None} | variables
        with mpmath.workprec(300):
            pairs = np.broadcast(left(given), right(given))
            for old, new in pairs:
                if not mpmath.im(old):
                    assert old == new or abs(old - new) <= within * max(abs(old), 1)
                    compared += 1
    assert compared


MASK = np.array([[True, False, True], [False, False, True]])


@pytest.mark.parametrize(
    "rule",
    [*rules.IDENTITIES, *rules.SPELLINGS, *rules.AT_SINGULARITIES],
    ids=lambda it: it.pattern,
)
def test_a_rule_is_an_identity(rule):
    masks = {"m": MASK} | ({"a": MASK} if "where(a" in rule.pattern else {})
    left, right = parsed(rule.pattern), parsed(rule.result)
    assert_same(lambda given: value_of(left, given), lambda given: value_of(right, given), masks)


def arguments_of(operation, given):
    axis = {"softmax": (1,), "log_softmax": (1,), "logsumexp": (1, True), "norm": (1, True)}
    return given["x"], *axis.get(operation, (given["y"],) * (operation == "logaddexp"))


@pytest.mark.parametrize("operation", forms.PLAIN)
def test_a_plain_form_means_its_operation(operation):
    def form(given):
        arguments = arguments_of(operation, given)
        named = dict(zip("xyz", arguments, strict=False))
        return value_of(filled(parsed(forms.PLAIN[operation]), {}), named)

    assert_same(lambda given: MEANINGS[operation](*arguments_of(operation, given)), form, {})


@pytest.mark.parametrize("operation", forms.HELPERS)
def test_a_helper_means_its_operation_to_under_an_ulp_of_float64(operation):
    helper, scope = forms.HELPERS[operation], dict(MEANINGS)
    body = textwrap.indent(textwrap.dedent(helper.body), " ")
    exec(f"def helper({helper.parameters}):{body}", scope)
    assert_same(
        lambda given: MEANINGS[operation](*arguments_of(operation, given)),
        lambda given: scope["helper"](*arguments_of(operation, given)),
        {},
        2.0**-53,
    )


def test_a_rule_that_is_no_identity_is_noticed():
    left, right = parsed("log(sigmoid(x))"), parsed("-softplus(x)")
    with pytest.raises(AssertionError):
        assert_same(lambda given: value_of(left, given), lambda given: value_of(right, given), {})
