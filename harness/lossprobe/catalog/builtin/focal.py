from typing import Any

import numpy as np


def naive(x: Any, z: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    p = 1 / (1 + np.exp(-x))
    hit = p * z + (1 - p) * (1 - z)
    loss = (-z * np.log(p) - (1 - z) * np.log(1 - p)) * (1 - hit) ** gamma
    return loss if alpha is None else (alpha * z + (1 - alpha) * (1 - z)) * loss


def stable(x: Any, z: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    # The power multiplies its base's error by gamma, so float64 needs a wider type still.
    wide = np.longdouble if x.dtype == np.float64 else np.float64
    size, z = np.abs(x.astype(wide)), z.astype(wide)
    tail, wrong_side = np.exp(-size), np.where(x > 0, 1 - z, z)
    loss = wrong_side * np.where(wrong_side == 0, 0, size) + np.log1p(tail)
    miss = (tail + wrong_side * (1 - tail)) / (1 + tail)  # 1 - p_t
    weight = 1 if alpha is None else alpha * z + (1 - alpha) * (1 - z)
    return (weight * np.where(weight == 0, 0, loss) * miss**gamma).astype(x.dtype)
