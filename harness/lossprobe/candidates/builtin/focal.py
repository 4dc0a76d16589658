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
    wrong_side, bend = np.where(x > 0, 1 - z, z), np.log1p(tail)
    loss = wrong_side * np.where(wrong_side == 0, 0, size) + bend
    miss = tail - wrong_side * np.expm1(-size)  # (1 - p_t) * (1 + tail)
    # A tiny power goes in as two halves, so that it cannot underflow before it meets a huge loss.
    power, half = miss**gamma, miss ** (gamma / 2)
    scaled = np.where(power > 1e-300, loss * power, loss * half * half)
    loss = np.where(loss == np.inf, loss, scaled * np.exp(-gamma * bend))
    if alpha is not None:
        balance = alpha * z + (1 - alpha) * (1 - z)
        loss = balance * np.where((balance == 0) & (size == np.inf), 0, loss)
    return loss.astype(x.dtype)
