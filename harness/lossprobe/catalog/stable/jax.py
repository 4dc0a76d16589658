from typing import Any

import jax
import jax.numpy as jnp
from jax.numpy import exp, expm1, log, log1p, where  # noqa: F401


def widen(x: Any) -> Any:
    jax.config.update("jax_explicit_x64_dtypes", "allow")  # default dtypes stay as they are
    return x.astype(jnp.float64)


def narrow(wide: Any, like: Any) -> Any:
    return wide.astype(like.dtype)


def constant(x: Any) -> Any:
    return jax.lax.stop_gradient(x)


def row_sum(x: Any) -> Any:
    return x.sum(axis=-1, keepdims=True)


def row_max(x: Any) -> Any:
    return x.max(axis=-1, keepdims=True)


def first_largest(x: Any) -> Any:
    largest = x == row_max(x)  # not argmax, which fails on float64 unless x64 is on
    return largest & (largest.cumsum(axis=-1) == 1)


def one_hot(indices: Any, like: Any) -> Any:
    return jax.nn.one_hot(indices, like.shape[-1], dtype=like.dtype)
