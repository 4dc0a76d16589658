from typing import Any

from lossprobe.oracle.formulas import sigmoid, softplus
from lossprobe.oracle.number import Number


def value(x: Number) -> Any:
    return -softplus.value(-x)


def grad(x: Number) -> Any:
    return sigmoid.value(-x)


def hess(x: Number) -> Any:
    return -sigmoid.grad(x)
