from typing import Any

import numpy as np

from lossprobe.candidates.builtin import sigmoid


def naive(x: Any) -> Any:
    return np.log(1 + np.exp(x))


def stable(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


stable_grad = sigmoid.stable
stable_hess = sigmoid.stable_grad
