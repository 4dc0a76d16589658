"""The logistic function, 1 / (1 + exp(-x))."""

from lossprobe_references.precision import Context, Real, Terms


def value(mp: Context, x: Real) -> Real:
    return 1 / (1 + mp.exp(-x))


def grad(mp: Context, x: Real) -> Real:
    return value(mp, x) * value(mp, -x)


def hess(mp: Context, x: Real) -> Terms:
    slope = grad(mp, x)
    return slope * value(mp, -x), -slope * value(mp, x)
