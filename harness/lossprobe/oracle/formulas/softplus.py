from typing import Any

from lossprobe.oracle.formulas import sigmoid
from lossprobe.oracle.number import Number, where


def bend(x: Number) -> Any:
    """What softplus adds to max(x, 0)."""
    return (-abs(x)).exp().log1p()


def value(x: Number) -> Any:
    return where(x.sign > 0, x, 0) + bend(x)


grad = sigmoid.value
hess = sigmoid.grad
