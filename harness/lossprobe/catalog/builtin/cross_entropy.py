import math
from typing import Any

import numpy as np


def naive(y: Any, t: Any, base: float | None = None) -> Any:
    return -(t * np.log(y)).sum(axis=-1) / (1 if base is None else math.log(base))


def stable(y: Any, t: Any, base: float | None = None) -> Any:
    wide, t = y.astype(float), t.astype(float)
    nats = 0 - (t * np.log(np.where((t == 0) & (wide == 0), 1, wide))).sum(axis=-1)
    return (nats if base is None else nats / math.log(base)).astype(y.dtype)
