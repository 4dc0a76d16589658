from typing import Any

import numpy as np

from lossprobe.catalog.builtin import sigmoid, softplus


def naive(x: Any) -> Any:
    return np.log(1 / (1 + np.exp(-x)))


def stable(x: Any) -> Any:
    return -softplus.stable(-x)


def stable_grad(x: Any) -> Any:
    return sigmoid.stable(-x)


def stable_hess(x: Any) -> Any:
    return -sigmoid.stable_grad(x)
