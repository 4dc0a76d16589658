"""Labels in the types that candidates take, and the losses in what they return.

Regression tests get a copy of this source.
"""

from typing import Any

import numpy as np


def as_int(labels: Any) -> Any:
    return labels.astype(np.int64)


def as_index(labels: Any) -> Any:
    return np.asarray(labels.argmax(axis=-1))


def as_sign(labels: Any) -> Any:
    return np.where(labels == 1, 1, -1).astype(labels.dtype)


class Dataset:
    """Labels as XGBoost and LightGBM hand them to an objective."""

    def __init__(self, label: Any) -> None:
        self.label = label

    def get_label(self) -> Any:
        return self.label

    def get_weight(self) -> Any:
        return np.ones_like(self.label)


CONVERSIONS = {"int": as_int, "index": as_index, "sign": as_sign}


def typed(values: Any, dtype: Any, own_type: str) -> Any:
    """A float32 argument stays so only beside half-precision ones."""
    follows = own_type == "float32" and np.dtype(dtype).itemsize > 2
    return values.astype(dtype if follows or not own_type else own_type)


def widened(labels: Any) -> Any:
    """Mixed-precision training leaves its targets in float32."""
    return labels.astype(np.float32) if labels.dtype.name.endswith("float16") else labels


def built_each_call(kind: Any, method: str, names: Any) -> Any:
    """For a class that is built from arrays, such as a distribution."""

    def call(**given: Any) -> Any:
        built = kind(**{name: given.pop(name) for name in names if name in given})
        return getattr(built, method)(**given)

    return call


def losses_in(output: Any) -> list[Any]:
    """The arrays of floats in what a candidate returned. The loss comes first."""
    if isinstance(output, dict):
        output = [output[key] for key in sorted(output, key=lambda key: key != "loss")]
    if isinstance(output, tuple | list):
        return [array for part in output for array in losses_in(part)]
    return [output] if "float" in str(getattr(output, "dtype", type(output).__name__)) else []
