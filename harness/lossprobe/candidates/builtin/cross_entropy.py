import math
from typing import Any

import numpy as np


def naive(y: Any, t: Any, base: float | None = None) -> Any:
    return -(t * np.log(y)).sum(axis=-1) / (1 if base is None else math.log(base))


def stable(y: Any, t: Any, base: float | None = None) -> Any:
    logs = np.log(np.where((t == 0) & (y == 0), 1, y.astype(float)))
    nats = 0 - (t.astype(float) * logs).sum(axis=-1)
    return (nats / (1 if base is None else math.log(base))).astype(y.dtype)
