from typing import Any

import numpy as np

from lossprobe.catalog.builtin import sigmoid


def naive(x: Any) -> Any:
    return np.log(1 + np.exp(x))


def stable(x: Any) -> Any:
    return np.where(x > 0, x, 0) + np.log1p(np.exp(np.where(x > 0, -x, x)))


stable_grad = sigmoid.stable
stable_hess = sigmoid.stable_grad
