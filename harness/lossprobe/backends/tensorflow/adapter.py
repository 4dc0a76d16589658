from typing import Any

import tensorflow as tf

from lossprobe.backends.adapter import Adapter, Native
from lossprobe_references.formats import Format


def put(array: Any, device: str) -> Any:
    return tf.constant(array)


def derivative(loss: Any) -> Any:
    def slope(x: Any, *rest: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            outputs = loss(x, *rest)
        gradient = tape.gradient(outputs, x)
        if gradient is None:
            raise ValueError("the output is not connected to the input")
        return tf.convert_to_tensor(gradient)

    return slope


class TensorFlow(Adapter):
    """No `vmap`: `tf.vectorized_map` runs the graph optimiser, which rewrites the arithmetic."""

    name = "tensorflow"
    compiles = differentiates = True
    put, derivative = staticmethod(put), staticmethod(derivative)

    def scope(self, format: Format) -> Any:
        return tf.device("CPU")

    def reshape(self, value: Native, shape: tuple[int, ...]) -> Native:
        return tf.reshape(value, shape)


create = TensorFlow
