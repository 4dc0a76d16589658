from typing import Any

import numpy as np


def naive(p: Any, z: Any) -> Any:
    return -z * np.log(p) - (1 - z) * np.log(1 - p)


def stable(p: Any, z: Any) -> Any:
    wide, z = p.astype(float), z.astype(float)
    positive, negative = np.log(np.where(z == 0, 1, wide)), np.log1p(-np.where(z == 1, 0, wide))
    return (0 - (z * positive + (1 - z) * negative)).astype(p.dtype)


def stable_grad(p: Any, z: Any) -> Any:
    wide, z = p.astype(float), z.astype(float)
    slope = np.where(z == 1, 0, (1 - z) / (1 - wide)) - np.where(z == 0, 0, z / np.abs(wide))
    return slope.astype(p.dtype)


def stable_hess(p: Any, z: Any) -> Any:
    wide, z = p.astype(float), z.astype(float)
    positive = np.where(z == 0, 0, (np.sqrt(z) / wide) ** 2)
    return (positive + np.where(z == 1, 0, (1 - z) / (1 - wide) ** 2)).astype(p.dtype)
