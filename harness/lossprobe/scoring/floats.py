"""Arrays of floats of any format, carried as float64 and walked by ordinal.

A float's ordinal is its bit pattern, negated for a negative float, so that neighbours differ by 1.
"""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossprobe_references.formats import Format

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Array: TypeAlias = NDArray[Any]


def dtype_of(format: Format) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if format.name == "bfloat16" else format.name)


def snap(values: ArrayLike, format: Format) -> Floats:
    """The nearest floats of `format`."""
    with np.errstate(all="ignore"):
        return np.asarray(values, np.float64).astype(dtype_of(format)).astype(np.float64)


def to_ordinals(values: ArrayLike, format: Format) -> Integers:
    floats = np.asarray(values, np.float64)
    bits = np.abs(floats).astype(dtype_of(format)).view(f"i{format.bits // 8}").astype(np.int64)
    return np.where(floats < 0, -bits, bits)


def from_ordinals(ordinals: ArrayLike, format: Format) -> Floats:
    signed = np.asarray(ordinals, np.int64)
    sizes = np.abs(signed).astype(f"i{format.bits // 8}").view(dtype_of(format))
    with np.errstate(invalid="ignore"):
        return np.copysign(sizes.astype(np.float64), signed)


def step(values: ArrayLike, steps: ArrayLike, format: Format) -> Floats:
    """The floats `steps` places above `values`, stopping at the infinities."""
    end = int(to_ordinals(np.inf, format))
    return from_ordinals(
        np.clip(to_ordinals(values, format) + np.asarray(steps), -end, end), format
    )
