from typing import Any

import numpy as np
from numpy import exp, log, log1p

from lossprobe.catalog.builtin import sigmoid


def naive(x: Any, z: Any, pos_weight: float = 1) -> Any:
    s = 1 / (1 + exp(-x))
    weight = z if pos_weight == 1 else pos_weight * z
    return -weight * log(s) - (1 - z) * log(1 - s)


def tf_step1(x: Any, z: Any) -> Any:
    return z * -log(1 / (1 + exp(-x))) + (1 - z) * -log(exp(-x) / (1 + exp(-x)))


def tf_step2(x: Any, z: Any) -> Any:
    return z * log(1 + exp(-x)) + (1 - z) * (-log(exp(-x)) + log(1 + exp(-x)))


def tf_step3(x: Any, z: Any) -> Any:
    return z * log(1 + exp(-x)) + (1 - z) * (x + log(1 + exp(-x)))


def tf_step4(x: Any, z: Any) -> Any:
    return (1 - z) * x + log(1 + exp(-x))


def tf_step5(x: Any, z: Any) -> Any:
    return x - x * z + log(1 + exp(-x))


def tf_formula(x: Any, z: Any) -> Any:
    return np.maximum(x, 0) - x * z + log1p(exp(-np.abs(x)))


def likelihood(x: Any, z: Any) -> Any:
    s = 1 / (1 + exp(-x))
    return -log(s**z * (1 - s) ** (1 - z))


def clipped(x: Any, z: Any) -> Any:
    s = np.minimum(np.maximum(1 / (1 + exp(-x)), 1e-7), 1 - 1e-7)
    return -z * log(s) - (1 - z) * log(1 - s)


def logaddexp(x: Any, z: Any) -> Any:
    return np.logaddexp(0, x) - x * z


def stable(x: Any, z: Any, pos_weight: float = 1) -> Any:
    if pos_weight != 1:
        return _weighted(x.astype(float), z.astype(float), pos_weight).astype(x.dtype)
    size, wrong_side = np.where(x > 0, x, -x), np.where(x > 0, 1 - z, z)
    return wrong_side * np.where(wrong_side == 0, 0, size) + log1p(exp(-size))


def _weighted(x: Any, z: Any, pos_weight: float) -> Any:
    size, wrong_side = np.abs(x), np.where(x > 0, 1 - z, z)
    # In this order the weight neither magnifies a subnormal's rounding nor overflows on its own.
    reach = np.where(wrong_side == 0, 0, size)
    weighted = np.where(size < 1e100, z * (pos_weight * reach), z * reach * pos_weight)
    total, root = pos_weight * z + (1 - z), exp(-size / 2)
    bend = np.where(size > 40, total * root * root, total * log1p(exp(-size)))
    return np.where(x > 0, (1 - z) * reach, weighted) + bend


def stable_grad(x: Any, z: Any, pos_weight: float = 1) -> Any:
    if pos_weight == 1:
        return (1 - z) * sigmoid.stable(x) - z * sigmoid.stable(-x)
    wide, z = x.astype(float), z.astype(float)
    root = exp(-np.abs(wide) / 2)  # the tail in two halves, for the weight to go between
    rising, falling = np.where(wide > 0, 1, root), np.where(wide > 0, root, 1)
    slope = (1 - z) * rising * rising - pos_weight * falling * falling * z
    return (slope / (1 + root * root)).astype(x.dtype)


def stable_hess(x: Any, z: Any, pos_weight: float = 1) -> Any:
    if pos_weight == 1:
        return sigmoid.stable_grad(x)
    half_sech = 1 / (2 * np.cosh(x.astype(float) / 2))
    total = pos_weight * z.astype(float) + (1 - z.astype(float))
    return (total * half_sech * half_sech).astype(x.dtype)


def likelihood_product(x: Any, z: Any) -> Any:
    return -log(np.prod(sigmoid.stable(x) ** z * sigmoid.stable(-x) ** (1 - z)))


def log_sum(x: Any, z: Any) -> Any:
    return stable(x, z).sum(dtype=float).astype(x.dtype)
