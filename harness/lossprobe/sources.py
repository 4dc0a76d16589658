"""Tells a candidate's own lines from ours and from its array library's."""

import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

Source: TypeAlias = tuple[str, int] | None

_OURS = str(Path(__file__).parent) + "/"
_SHIPPED_LOSSES = tuple(
    f"{_OURS}{each}" for each in ("candidates/builtin", "candidates/libraries", "fixes")
)
_ARRAY_LIBRARIES = ("/numpy/", "/torch/", "/jax/", "/ml_dtypes/", "/scipy/", "/tensorflow/")
_STANDARD = sysconfig.get_path("stdlib")


def source_among(frames: Iterable[tuple[str, int]]) -> Source:
    """Of frames from the innermost out, the first that is the candidate's own."""
    for file, line in frames:
        installed = "site-packages" in file
        ours = file.startswith(_OURS) and not file.startswith(_SHIPPED_LOSSES)
        plumbing = file.startswith("<") or (file.startswith(_STANDARD) and not installed)
        if not (ours or plumbing or (installed and any(each in file for each in _ARRAY_LIBRARIES))):
            return file, line
    return None
