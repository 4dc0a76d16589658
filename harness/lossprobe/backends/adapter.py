"""What lossprobe needs from an array library. The defaults are NumPy's."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lossprobe.scoring.floats import Array
from lossprobe_references.formats import Format

Native: TypeAlias = Any
Loss: TypeAlias = Callable[[Native, Native], Native]


NO_GRADIENT = "the output is not connected to the input"


class Adapter:
    name = "numpy"
    compiles = False
    """Whether a candidate may be compiled anew for each shape."""
    differentiates = False
    has_devices = False

    def __init__(self, device: str) -> None:
        self.device = device

    def scope(self, format: Format) -> contextlib.AbstractContextManager[Any]:
        """Entered around conversions and calls."""
        return contextlib.nullcontext()

    def to_native(self, array: Array) -> Native:
        """The same bits in the same type, and the same strides if the library has them."""
        return array

    def to_numpy(self, value: Native) -> Array:
        return np.asarray(value)

    def reshape(self, value: Native, shape: tuple[int, ...]) -> Native:
        return value.reshape(shape)

    def wait(self, value: Native) -> None:
        """Returns when `value` has been computed."""

    def sweep_inputs(self, first: int, count: int, label: float) -> tuple[Native, Native]:
        """On the device: float32s of consecutive bit patterns, and labels of `label`'s type."""
        raise NotImplementedError

    def exported(self, value: Native) -> Native:
        """As a contiguous float32 or float64 array on the device."""
        raise NotImplementedError

    def is_lost(self) -> bool:
        """Whether the last exception has left the device unusable for this process."""
        return False

    def derivative(self, loss: Loss) -> Loss:
        """The derivative of the sum of `loss` by its first argument."""
        raise NotImplementedError

    def vmap(self, loss: Loss) -> Loss:
        raise NotImplementedError
