from typing import Any

import numpy as np

from lossprobe.catalog.stable import forms


def naive(x: Any, t: Any) -> Any:
    p = np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)
    return -(t * np.log(p)).sum(axis=-1)


stable = forms.softmax_ce
