from typing import Any

import numpy as np

from lossprobe.catalog.builtin import sigmoid
from lossprobe.catalog.stable import forms


def naive(x: Any) -> Any:
    return np.log(1 + np.exp(x))


stable = forms.softplus


stable_grad = sigmoid.stable
stable_hess = sigmoid.stable_grad
