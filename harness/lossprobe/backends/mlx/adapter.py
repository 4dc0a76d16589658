from typing import Any

import mlx.core as mx
import numpy as np

from lossprobe.backends.adapter import Adapter, Loss, Native
from lossprobe_references.formats import Format


def put(array: Any, device: str) -> Any:
    # As integer bits: `mx.array` narrows float64 and cannot read bfloat16.
    return mx.array(array.view(f"u{array.itemsize}")).view(getattr(mx, array.dtype.name))


def to_numpy(value: Any) -> Any:
    if value.dtype == mx.bfloat16:
        from ml_dtypes import bfloat16

        return np.array(value.view(mx.uint16)).view(bfloat16)
    return np.array(value)


def derivative(loss: Any, by: Any = 0) -> Any:
    return mx.grad(lambda *arrays: loss(*arrays).sum(), by)


class Mlx(Adapter):
    name = "mlx"
    compiles = differentiates = True
    put, to_numpy, derivative = staticmethod(put), staticmethod(to_numpy), staticmethod(derivative)

    def scope(self, format: Format) -> Any:
        return mx.stream(mx.cpu)

    def wait(self, value: Native) -> None:
        mx.eval(value)

    def vmap(self, loss: Loss) -> Loss:
        mapped: Loss = mx.vmap(loss)
        return mapped


create = Mlx
