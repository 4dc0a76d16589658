"""log(1 + exp(x))."""

from lossprobe_references import sigmoid
from lossprobe_references.precision import Context, Real


def value(mp: Context, x: Real) -> Real:
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


grad = sigmoid.value
hess = sigmoid.grad
