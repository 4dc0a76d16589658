from typing import Any

import numpy as np

from lossprobe.catalog.stable import forms


def naive(p: Any, z: Any) -> Any:
    return -z * np.log(p) - (1 - z) * np.log(1 - p)


stable = forms.bce_probs


def stable_grad(p: Any, z: Any) -> Any:
    wide, z = p.astype(float), z.astype(float)
    slope = np.where(z == 1, 0, (1 - z) / (1 - wide)) - np.where(z == 0, 0, z / np.abs(wide))
    return slope.astype(p.dtype)


def stable_hess(p: Any, z: Any) -> Any:
    wide, z = p.astype(float), z.astype(float)
    positive = np.where(z == 0, 0, (np.sqrt(z) / wide) ** 2)
    return (positive + np.where(z == 1, 0, (1 - z) / (1 - wide) ** 2)).astype(p.dtype)
