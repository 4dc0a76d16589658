"""One adapter for each of `options.LIBRARIES`, imported with its library only in a worker."""

import functools
import re
import sys
from importlib import import_module
from importlib.util import find_spec

from lossprobe.backends.adapter import Adapter
from lossprobe.errors import LossprobeError

FRAMEWORKS = ("torch", "jax", "tensorflow", "mlx")
"""Those with an array type of their own. Keras uses its backend's."""
OLDEST = {"torch": (2, 9), "jax": (0, 7), "tensorflow": (2, 22), "keras": (3, 12)}


def require_supported(library: str) -> None:
    if find_spec(library) is None:
        raise LossprobeError(f"{library} is not installed: pip install {library}")
    version = getattr(import_module(library), "__version__", "") if library in OLDEST else ""
    if version and tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST[library]:
        oldest = ".".join(map(str, OLDEST[library]))
        raise LossprobeError(f"{library} {version} is not supported: install {oldest} or later")


@functools.cache
def adapter_for(library: str, device: str = "cpu") -> Adapter:
    require_supported(library)
    adapter: Adapter = import_module(f"{__name__}.{library}.adapter").create(device)
    if device != "cpu" and not adapter.has_devices:
        raise LossprobeError(f"--device {device} is for torch and JAX candidates, not {library}")
    return adapter


def library_of(value: object) -> str:
    """The library whose type a candidate returned."""
    for library in FRAMEWORKS:
        if library in sys.modules and type(value).__module__.startswith(library):
            return library
    return "math" if type(value) in (float, int) else "numpy"
