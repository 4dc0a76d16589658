"""Sigmoid cross-entropy of logit x and label z. references/README.md derives this form."""

from lossprobe_references import sigmoid, softplus
from lossprobe_references.precision import Context, Real, Terms, weigh


def value(mp: Context, x: Real, z: Real, pos_weight: Real = 1) -> Real:
    return weigh(pos_weight * z, softplus.value(mp, -x)) + weigh(1 - z, softplus.value(mp, x))


def grad(mp: Context, x: Real, z: Real, pos_weight: Real = 1) -> Terms:
    return (1 - z) * sigmoid.value(mp, x), -pos_weight * z * sigmoid.value(mp, -x)


def hess(mp: Context, x: Real, z: Real, pos_weight: Real = 1) -> Real:
    return (pos_weight * z + (1 - z)) * sigmoid.grad(mp, x)
