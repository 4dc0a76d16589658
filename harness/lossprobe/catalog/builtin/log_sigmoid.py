from typing import Any

import numpy as np

from lossprobe.catalog.builtin import sigmoid
from lossprobe.catalog.stable import forms


def naive(x: Any) -> Any:
    return np.log(1 / (1 + np.exp(-x)))


stable = forms.log_sigmoid


def stable_grad(x: Any) -> Any:
    return sigmoid.stable(-x)


def stable_hess(x: Any) -> Any:
    return -sigmoid.stable_grad(x)
