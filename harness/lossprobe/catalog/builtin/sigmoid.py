from typing import Any

import numpy as np

from lossprobe.catalog.stable import forms


def naive(x: Any) -> Any:
    return np.exp(x) / (1 + np.exp(x))


stable = forms.sigmoid


def stable_grad(x: Any) -> Any:
    tail = np.exp(-np.abs(x))
    return tail / (1 + tail * (2 + tail))


def stable_hess(x: Any) -> Any:
    return -stable_grad(x) * np.tanh(x / 2)
