from typing import Any

import tensorflow as tf
from tensorflow.math import exp, expm1, log, log1p  # noqa: F401


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    dtype = (then if tf.is_tensor(then) else otherwise).dtype
    return tf.where(condition, *(tf.convert_to_tensor(value, dtype) for value in (then, otherwise)))


def widen(x: Any) -> Any:
    return tf.cast(x, tf.float64)


def narrow(wide: Any, like: Any) -> Any:
    return tf.cast(wide, like.dtype)


def constant(x: Any) -> Any:
    return tf.stop_gradient(x)


def row_sum(x: Any) -> Any:
    return tf.reduce_sum(x, axis=-1, keepdims=True)


def row_max(x: Any) -> Any:
    return tf.reduce_max(x, axis=-1, keepdims=True)


def first_largest(x: Any) -> Any:
    return tf.one_hot(tf.argmax(x, axis=-1), x.shape[-1]) > 0


def one_hot(indices: Any, like: Any) -> Any:
    return tf.one_hot(tf.cast(indices, tf.int64), like.shape[-1], dtype=like.dtype)
