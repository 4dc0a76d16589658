from typing import Any

import numpy as np


def naive(x: Any) -> Any:
    return np.exp(x) / (1 + np.exp(x))


def stable(x: Any) -> Any:
    tail = np.exp(np.where(x > 0, -x, x))
    return np.where(x > 0, 1, tail) / (1 + tail)


def stable_grad(x: Any) -> Any:
    tail = np.exp(-np.abs(x))
    return tail / (1 + tail * (2 + tail))


def stable_hess(x: Any) -> Any:
    return -stable_grad(x) * np.tanh(x / 2)
