import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from lossprobe.backends.adapter import Adapter, Loss, Native
from lossprobe.errors import LossprobeError
from lossprobe_references.formats import Format

enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64  # moved in 0.8


def put(array: Any, device: str) -> Any:
    return jax.device_put(array, jax.devices(device)[0])


def derivative(loss: Any, by: Any = 0) -> Any:
    return jax.grad(lambda *arrays: loss(*arrays).sum(), by)


class Jax(Adapter):
    name = "jax"
    compiles = differentiates = has_devices = True
    put, derivative = staticmethod(put), staticmethod(derivative)

    def __init__(self, device: str) -> None:
        super().__init__(device)
        try:
            self._device = jax.devices(device)[0]
        except RuntimeError as error:
            raise LossprobeError(f"--device {device}: JAX sees no such device") from error

    @contextlib.contextmanager
    def scope(self, format: Format) -> Iterator[None]:
        # Only for float64: left on, it would widen the constants of float32 code.
        precision = enable_x64(True) if format.bits == 64 else contextlib.nullcontext()
        with precision, jax.default_device(self._device):
            yield

    def wait(self, value: Native) -> None:
        jax.block_until_ready(value)

    def sweep_inputs(self, first: int, count: int, label: float) -> tuple[Native, Native]:
        typed = label if isinstance(label, int) else np.float32(label)
        return _consecutive(np.uint32(first), count), jnp.full(count, typed, type(typed))

    def exported(self, value: Native) -> Native:
        wide = value if value.dtype == np.float64 else value.astype(np.float32)
        return jax.device_put(wide, self._device)

    def compiled(self, loss: Loss) -> Loss:
        jitted: Loss = jax.jit(loss)
        return jitted

    def vmap(self, loss: Loss) -> Loss:
        mapped: Loss = jax.vmap(loss)
        return mapped


def _bit_patterns(first: Native, count: int) -> Native:
    return (first + jnp.arange(count, dtype=np.uint32)).view(np.float32)


_consecutive = jax.jit(_bit_patterns, static_argnums=1)
create = Jax
