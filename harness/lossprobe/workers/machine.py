"""What about this machine can change a candidate's last bits."""

import contextlib
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any


def cpu_name() -> str:
    with contextlib.suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.machine()


def cpu_features() -> str:
    """Those that NumPy dispatches on, less any that NPY_DISABLE_CPU_FEATURES turns off."""
    import numpy as np

    extensions: Any = np.show_config(mode="dicts")["SIMD Extensions"]
    return " ".join(extensions.get("found", ())) or "baseline"


def describe(packages: list[str]) -> dict[str, str]:
    described = {
        "python": platform.python_version(),
        "system": platform.system(),
        "cpu": cpu_name(),
        "cpu features": cpu_features(),
    }
    for package in ("lossprobe", "numpy", "ml_dtypes", "mpmath", "numba", *packages):
        for distribution in (f"{package}-cpu", package):
            with contextlib.suppress(metadata.PackageNotFoundError):
                described[package] = metadata.version(distribution)
    return described
