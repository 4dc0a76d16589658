from typing import Any

from lossprobe.oracle.formulas import sigmoid, softplus
from lossprobe.oracle.number import Number, where


def _weigh_positive(z: Number, pos_weight: Number | None) -> Any:
    return z if pos_weight is None else pos_weight * z


def _scale(term: Number, z: Number, pos_weight: Number | None) -> Any:
    """`term` times the two labels' total weight, which is 1 without a pos_weight."""
    return term if pos_weight is None else term * (pos_weight * z + (1 - z))


def value(x: Number, z: Number, pos_weight: Number | None = None) -> Any:
    wrong_side = where(x.sign > 0, 1 - z, _weigh_positive(z, pos_weight))
    return wrong_side * abs(x) + _scale(softplus.bend(x), z, pos_weight)


def grad(x: Number, z: Number, pos_weight: Number | None = None) -> Any:
    rising, falling = sigmoid.both(x)
    return (1 - z) * rising, -(_weigh_positive(z, pos_weight) * falling)


def hess(x: Number, z: Number, pos_weight: Number | None = None) -> Any:
    return _scale(sigmoid.grad(x), z, pos_weight)
