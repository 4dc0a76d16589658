from typing import Any

import mlx.core as mx
import numpy as np

from lossprobe.backends.adapter import Adapter, Loss, Native
from lossprobe.scoring.floats import Array, dtype_of
from lossprobe_references.formats import BFLOAT16, Format


class Mlx(Adapter):
    name = "mlx"
    compiles = differentiates = True

    def scope(self, format: Format) -> Any:
        return mx.stream(mx.cpu)

    def to_native(self, array: Array) -> Native:
        # As integer bits: `mx.array` narrows float64 and cannot read bfloat16.
        bits = mx.array(array.view(f"u{array.itemsize}"))
        return bits.view(getattr(mx, array.dtype.name))

    def to_numpy(self, value: Native) -> Array:
        if value.dtype == mx.bfloat16:
            return np.array(value.view(mx.uint16)).view(dtype_of(BFLOAT16))
        return np.array(value)

    def wait(self, value: Native) -> None:
        mx.eval(value)

    def derivative(self, loss: Loss) -> Loss:
        slope: Loss = mx.grad(lambda x, z: loss(x, z).sum())
        return slope

    def vmap(self, loss: Loss) -> Loss:
        mapped: Loss = mx.vmap(loss)
        return mapped


create = Mlx
