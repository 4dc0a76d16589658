"""Labels in the types that candidates take. Regression tests get a copy of this source."""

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
