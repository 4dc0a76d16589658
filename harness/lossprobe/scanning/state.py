"""Lets one worker check loss after loss, unless one of them has changed how it computes."""

import contextlib
import gc
import resource
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lossprobe.calling.caller import load
from lossprobe.loading import specs
from lossprobe.loading.sources import local_modules
from lossprobe.measure.own.formulas import forget_formulas

_MOST_KILOBYTES = 3 << 19  # 1.5 GB
_PATCHABLE = ("numpy", "torch", "torch.nn.functional", "jax.numpy", "jax.nn", "keras.ops")
_SETTINGS: dict[str, tuple[Callable[[Any], object], object]] = {
    "torch": (
        lambda torch: (
            str(torch.get_default_dtype()),
            torch.is_grad_enabled(),
            torch.is_anomaly_enabled(),
            torch.get_float32_matmul_precision(),
        ),
        ("torch.float32", True, False, "highest"),
    ),
    "jax": (lambda jax: (jax.config.jax_enable_x64, jax.config.jax_debug_nans), (False, False)),
    "keras": (
        lambda keras: (
            keras.config.floatx(),
            keras.config.epsilon(),
            keras.config.dtype_policy().name,
        ),
        ("float32", 1e-7, "float32"),
    ),
}
"""How to read each library's settings, and their defaults."""
_PATH = [*sys.path]


@dataclass(frozen=True)
class IsReusable:
    """A task, between two losses. It has the worker forget the code that it need not keep."""

    keeps_modules: bool
    """Whether the next loss belongs to the same program, and so shares its modules."""

    def run(self) -> bool:
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _MOST_KILOBYTES:
            return False
        local = {module.__name__ for module in local_modules()}
        if _has_settings() or any(
            map(_is_patched, _PATCHABLE, [local] * len(_PATCHABLE), strict=True)
        ):
            return False
        load.cache_clear()
        forget_formulas()
        if not self.keeps_modules:
            specs.forget_files()
            for name in local - {"__main__"}:
                sys.modules.pop(name, None)
            sys.path[:] = _PATH
        gc.collect()
        return True


def _has_settings() -> bool:
    with contextlib.suppress(Exception):
        return any(
            read(sys.modules[name]) != usual
            for name, (read, usual) in _SETTINGS.items()
            if name in sys.modules
        )
    return True


def _is_patched(library: str, local: set[str]) -> bool:
    members: dict[str, Any] = getattr(sys.modules.get(library), "__dict__", {})
    return any(
        callable(one) and getattr(one, "__module__", None) in local for one in members.values()
    )
