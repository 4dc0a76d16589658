from typing import Any

import numpy as np
import tensorflow as tf

from lossprobe.backends.adapter import Adapter, Native
from lossprobe_references.formats import Format


def put(array: Any, device: str) -> Any:
    return tf.constant(array)


def to_numpy(value: Any) -> Any:
    """NumPy cannot convert a bfloat16 scalar by itself."""
    return np.asarray(value.numpy() if tf.is_tensor(value) else value)


def derivative(loss: Any, by: Any = 0) -> Any:
    def slope(*arrays: Any) -> Any:
        inputs = [arrays[at] for at in ([by] if isinstance(by, int) else by)]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = loss(*arrays)
        slopes = tape.gradient(outputs, inputs)
        if all(one is None for one in slopes):
            raise ValueError("the output is not connected to the input")
        pairs = zip(inputs, slopes, strict=True)
        slopes = [
            tf.zeros_like(x) if one is None else tf.convert_to_tensor(one) for x, one in pairs
        ]
        return slopes[0] if isinstance(by, int) else slopes

    return slope


class TensorFlow(Adapter):
    """No `vmap`: `tf.vectorized_map` runs the graph optimiser, which rewrites the arithmetic."""

    name = "tensorflow"
    compiles = differentiates = True
    put, derivative = staticmethod(put), staticmethod(derivative)
    to_numpy = staticmethod(to_numpy)

    def scope(self, format: Format) -> Any:
        return tf.device("CPU")

    def reshape(self, value: Native, shape: tuple[int, ...]) -> Native:
        return tf.reshape(value, shape)


create = TensorFlow
