from typing import Any

import numpy as np
from numpy import exp, expm1, log, log1p, where

__all__ = [
    "constant",
    "exp",
    "expm1",
    "first_largest",
    "log",
    "log1p",
    "narrow",
    "row_max",
    "row_sum",
    "where",
    "widen",
]


def widen(x: Any) -> Any:
    return x.astype(np.float64)


def narrow(wide: Any, like: Any) -> Any:
    return wide.astype(like.dtype)


def constant(x: Any) -> Any:
    return x


def row_sum(x: Any) -> Any:
    return x.sum(axis=-1, keepdims=True)


def row_max(x: Any) -> Any:
    return x.max(axis=-1, keepdims=True)


def first_largest(x: Any) -> Any:
    return np.arange(x.shape[-1]) == x.argmax(axis=-1, keepdims=True)


def one_hot(indices: Any, like: Any) -> Any:
    return (np.asarray(indices)[..., None] == np.arange(like.shape[-1])).astype(like.dtype)
