from typing import Any

import numpy as np

from lossprobe.catalog.stable import form_for, forms


def naive(x: Any, z: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    p = 1 / (1 + np.exp(-x))
    hit = p * z + (1 - p) * (1 - z)
    loss = (-z * np.log(p) - (1 - z) * np.log(1 - p)) * (1 - hit) ** gamma
    return loss if alpha is None else (alpha * z + (1 - alpha) * (1 - z)) * loss


def stable(x: Any, z: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    return getattr(forms, form_for("focal", {"gamma": gamma}))(x, z, gamma, alpha)
