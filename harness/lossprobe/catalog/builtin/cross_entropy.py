import math
from typing import Any

import numpy as np

from lossprobe.catalog.stable import forms


def naive(y: Any, t: Any, base: float | None = None) -> Any:
    return -(t * np.log(y)).sum(axis=-1) / (1 if base is None else math.log(base))


stable = forms.cross_entropy
