"""Arrays of floats of any format, carried as float64 and walked by ordinal.

A float's ordinal is its bit pattern, negated for a negative float, so that neighbours differ by 1.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lossprobe_references.formats import Format

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Array = NDArray[Any]


def dtype_of(format: Format) -> np.dtype[Any]:
    if format.name == "bfloat16":
        import ml_dtypes  # takes half a second, so nothing else here depends on it

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype
    return np.dtype(format.name)


def _container(format: Format) -> tuple[str, str, int]:
    """A NumPy float whose leading bits are the format, its integer twin, and the spare bits."""
    size = 4 if format.name == "bfloat16" else format.bits // 8
    return f"f{size}", f"i{size}", 8 * size - format.bits


def snap(values: ArrayLike, format: Format) -> Floats:
    """The nearest floats of `format`."""
    floats = np.asarray(values, np.float64)
    container, _, spare = _container(format)
    with np.errstate(all="ignore"):
        if spare:
            last_place = np.maximum(np.frexp(floats)[1], format.emin + 1) - format.precision
            floats = np.ldexp(np.rint(np.ldexp(floats, -last_place)), last_place)
        return np.asarray(floats).astype(container).astype(np.float64)


def to_ordinals(values: ArrayLike, format: Format) -> Integers:
    """`values` must be floats of `format`."""
    floats = np.asarray(values, np.float64)
    container, integer, spare = _container(format)
    bits = np.abs(floats).astype(container).view(integer).astype(np.int64) >> spare
    return np.where(floats < 0, -bits, bits)


def from_ordinals(ordinals: ArrayLike, format: Format) -> Floats:
    signed = np.asarray(ordinals, np.int64)
    container, integer, spare = _container(format)
    sizes = (np.abs(signed) << spare).astype(integer).view(container)
    return np.copysign(sizes.astype(np.float64), signed)


def ulps_of(values: Floats, format: Format) -> Floats:
    bounded = np.clip(np.abs(values), format.smallest_normal, format.largest)
    return np.asarray(np.ldexp(1.0, np.frexp(bounded)[1] - format.precision))


def finite_ordinals(domain: tuple[float, float], format: Format) -> tuple[int, int]:
    """Those of the lowest and the highest finite float in the domain."""
    low, high = to_ordinals(np.clip(domain, -format.largest, format.largest), format).tolist()
    return low, high


def step(values: ArrayLike, steps: ArrayLike, format: Format) -> Floats:
    """The floats `steps` places above `values`, stopping at the infinities."""
    end = int(to_ordinals(np.inf, format))
    return from_ordinals(
        np.clip(to_ordinals(values, format) + np.asarray(steps), -end, end), format
    )
