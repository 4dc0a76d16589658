from typing import Any

import jax

from lossprobe.candidates.arrays.adapter import Adapter, Loss, Native
from lossprobe.errors import LossprobeError
from lossprobe.scoring.floats import Array
from lossprobe_references.formats import Format


class Jax(Adapter):
    name = "jax"
    compiles = differentiates = has_devices = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        try:
            self._device = jax.devices(device)[0]
        except RuntimeError as error:
            raise LossprobeError(f"--device {device}: JAX sees no such device") from error

    def scope(self, format: Format) -> Any:
        # Only for float64: left on, it would widen the constants of float32 code.
        return jax.enable_x64(True) if format.bits == 64 else super().scope(format)

    def to_native(self, array: Array) -> Native:
        return jax.device_put(array, self._device)

    def wait(self, value: Native) -> None:
        jax.block_until_ready(value)

    def derivative(self, loss: Loss) -> Loss:
        slope: Loss = jax.grad(lambda x, z: loss(x, z).sum())
        return slope

    def vmap(self, loss: Loss) -> Loss:
        mapped: Loss = jax.vmap(loss)
        return mapped


create = Jax
