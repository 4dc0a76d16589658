"""log(sigmoid(x)), which is -softplus(-x)."""

from lossprobe_references import sigmoid, softplus
from lossprobe_references.precision import Context, Real


def value(mp: Context, x: Real) -> Real:
    return -softplus.value(mp, -x)


def grad(mp: Context, x: Real) -> Real:
    return sigmoid.value(mp, -x)


def hess(mp: Context, x: Real) -> Real:
    return -sigmoid.grad(mp, x)
