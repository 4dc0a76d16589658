"""Reads what `torch.save` wrote, as weights only."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from lossprobe.backends.torch.adapter import to_numpy


def read(path: Path) -> dict[str, Any]:
    """Arrays and plain values, named as NumPy would name them. Raises `ValueError` or `OSError`."""
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("it is cut short, or is not in the zip format of torch.save")
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise ValueError(
            "it holds more than tensors and plain values, and other pickles are never loaded"
        ) from None
    except RuntimeError as error:
        raise ValueError(f"it is damaged ({str(error).splitlines()[0][:200]})") from None
    if isinstance(saved, tuple | list):
        saved = {f"arr_{at}": value for at, value in enumerate(saved)}
    named = saved if isinstance(saved, Mapping) else {"": saved}
    return {str(key): _plain(str(key), value) for key, value in named.items()}


def _plain(key: str, value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, torch.Tensor):
        raise ValueError(f"{key or 'what it holds'} is a {type(value).__name__}, not a tensor")
    try:
        return to_numpy(value)
    except TypeError:
        raise ValueError(f"{key} is not a dense tensor of a tested format") from None
