"""What lossprobe needs from an array library. The defaults are NumPy's.

Each library's `put`, `to_numpy` and `derivative` are plain functions that use nothing of ours,
because their source is copied into regression tests.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from lossprobe.errors import LossprobeError
from lossprobe.scoring.floats import Array
from lossprobe_references.formats import Format

type Native = Any
type Loss = Callable[..., Native]


NO_GRADIENT = "not connected to the input"
"""Part of the message of a `derivative` that finds no path."""


def put(array: Any, device: str) -> Any:
    return array


def to_numpy(value: Any) -> Any:
    return np.asarray(value)


class Adapter:
    """One array library, as `Caller` drives it."""

    name = "numpy"
    compiles = False
    """Whether a candidate may be compiled anew for each shape."""
    differentiates = False
    has_devices = False
    put = staticmethod(put)
    """The same bits in the same type, and the same strides if the library has them."""
    to_numpy = staticmethod(to_numpy)
    derivative: Callable[..., Loss]
    """(loss, by): that of the sum of a loss by one argument, or a tuple of those by several."""

    def __init__(self, device: str) -> None:
        self.device = device

    def scope(self, format: Format) -> contextlib.AbstractContextManager[Any]:
        """Entered around conversions and calls."""
        return contextlib.nullcontext()

    def to_native(self, array: Array) -> Native:
        return self.put(array, self.device)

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

    def compiled(self, loss: Loss) -> Loss:
        """For many calls of one shape, where calls one operation at a time would each compile."""
        return loss

    def prepared(self, owner: Any, format: Format) -> None:
        """Gives a module's weights the tested format."""

    def autocast(self, dtype: str) -> contextlib.AbstractContextManager[Any]:
        """Entered around a forward pass in mixed precision."""
        raise LossprobeError(f"--autocast is for torch candidates, not {self.name}")

    def vmap(self, loss: Loss) -> Loss:
        raise NotImplementedError
