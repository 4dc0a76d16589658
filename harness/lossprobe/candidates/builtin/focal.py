from typing import Any

import numpy as np


def naive(x: Any, z: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    p = 1 / (1 + np.exp(-x))
    hit = p * z + (1 - p) * (1 - z)
    loss = (-z * np.log(p) - (1 - z) * np.log(1 - p)) * (1 - hit) ** gamma
    return loss if alpha is None else (alpha * z + (1 - alpha) * (1 - z)) * loss


def stable(x: Any, z: Any, gamma: float = 2, alpha: float | None = None) -> Any:
    # The power multiplies the error of its base by gamma, so narrow types compute in float64.
    size, z = np.abs(x.astype(float)), z.astype(float)
    tail = np.exp(-size)
    wrong_side, right_side = np.where(x > 0, 1 - z, z), np.where(x > 0, z, 1 - z)
    loss = wrong_side * np.where(wrong_side == 0, 0, size) + np.log1p(tail)
    # (1 - p_t)^gamma in two halves, so that it cannot underflow before it meets a huge loss.
    half = (wrong_side + right_side * tail) ** (gamma / 2)
    loss = np.where(loss == np.inf, loss, loss * half * half * np.exp(-gamma * np.log1p(tail)))
    if alpha is not None:
        balance = alpha * z + (1 - alpha) * (1 - z)
        loss = balance * np.where((balance == 0) & (size == np.inf), 0, loss)
    return loss.astype(x.dtype)
