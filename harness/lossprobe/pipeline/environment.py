"""The versions and the CPU behind a run: last bits differ with both."""

import contextlib
import platform
import re
from importlib import metadata
from pathlib import Path

from lossprobe.candidates.catalog import LIBRARY_PACKAGES
from lossprobe_reports.model import Run

_ALWAYS = ("lossprobe", "numpy", "ml_dtypes", "mpmath", "numba")
_IF_USED = {**LIBRARY_PACKAGES, "jax": "jax", "mlx": "mlx"}


def describe_environment(run: Run) -> dict[str, str]:
    environment = {"python": platform.python_version(), "system": platform.system(), "cpu": _cpu()}
    used = " ".join(f"{each.candidate} {each.called}" for each in run.results).split()
    for package in (*_ALWAYS, *(package for name, package in _IF_USED.items() if name in used)):
        for distribution in (f"{package}-cpu", package):
            with contextlib.suppress(metadata.PackageNotFoundError):
                environment[package] = metadata.version(distribution)
    return environment


def _cpu() -> str:
    with contextlib.suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.machine()
