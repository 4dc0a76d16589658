from typing import Any

import tensorflow as tf

from lossprobe.backends.adapter import NO_GRADIENT, Adapter, Loss, Native
from lossprobe.scoring.floats import Array
from lossprobe_references.formats import Format


class TensorFlow(Adapter):
    """No `vmap`: `tf.vectorized_map` runs the graph optimiser, which rewrites the arithmetic."""

    name = "tensorflow"
    compiles = differentiates = True

    def scope(self, format: Format) -> Any:
        return tf.device("CPU")

    def to_native(self, array: Array) -> Native:
        return tf.constant(array)

    def reshape(self, value: Native, shape: tuple[int, ...]) -> Native:
        return tf.reshape(value, shape)

    def derivative(self, loss: Loss) -> Loss:
        def slope(x: Any, z: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(x)
                outputs = loss(x, z)
            gradient = tape.gradient(outputs, x)
            if gradient is None:
                raise ValueError(NO_GRADIENT)
            return tf.convert_to_tensor(gradient)

        return slope


create = TensorFlow
