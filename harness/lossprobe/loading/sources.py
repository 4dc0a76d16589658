"""Tells a candidate's own lines from ours and from its array library's."""

import inspect
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

type Source = tuple[str, int] | None

_OURS = str(Path(__file__).parent.parent) + "/"
SHIPPED_LOSSES = tuple(f"{_OURS}catalog/{folder}" for folder in ("builtin", "libraries"))
_ARRAY_LIBRARIES = (
    "/numpy/",
    "/torch/",
    "/jax/",
    "/ml_dtypes/",
    "/scipy/",
    "/tensorflow/",
    "/keras/src/backend/",
    "/keras/src/ops/",
    "/keras/src/utils/",
)
_STANDARD = sysconfig.get_path("stdlib")


def source_among(frames: Iterable[tuple[str, int]]) -> Source:
    """Of frames from the innermost out, the first that is the candidate's own.

    A distribution's code counts where no such frame has called it.
    """
    distribution = None
    for file, line in frames:
        installed = "site-packages" in file
        ours = file.startswith(_OURS) and not file.startswith(SHIPPED_LOSSES)
        plumbing = file.startswith("<") or (file.startswith(_STANDARD) and not installed)
        if not (
            ours
            or plumbing
            or (installed and any(array_library in file for array_library in _ARRAY_LIBRARIES))
        ):
            return file, line
        if "/torch/distributions/" in file:
            distribution = distribution or (file, line)
    return distribution


def is_installed(file: str) -> bool:
    return file.startswith(_STANDARD) or "site-packages" in file or "dist-packages" in file


def local_modules() -> list[ModuleType]:
    """The imported modules that the user may edit: neither ours nor installed."""
    return [
        module
        for name, module in list(sys.modules.items())
        if inspect.ismodule(module)
        and name.partition(".")[0] not in ("lossprobe", "lossprobe_references", "lossprobe_reports")
        and isinstance(file := vars(module).get("__file__"), str)
        and Path(file).is_absolute()
        and not is_installed(file)
    ]


class HasNoUserCode:
    """A task: whether a worker holds nothing that could have changed on disk."""

    def run(self) -> bool:
        return not local_modules()
