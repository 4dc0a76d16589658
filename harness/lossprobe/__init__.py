"""Find where a loss function loses digits, overflows or goes wrong. The public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lossprobe.catalog.functions import reference
from lossprobe.errors import InternalError, LossprobeError

if TYPE_CHECKING:
    from lossprobe import strategies
    from lossprobe.api import Options, Report, check, compare, explain, fix, scan
    from lossprobe.testing import assert_stable, benchmark, exact, ulp_error
    from lossprobe.watcher.wrapper import watch
    from lossprobe_reports.model import Finding, Result

# Imported on first use, so that `--help` and workers do not pay for what they never touch.
_HOMES = {
    **dict.fromkeys(
        ("Options", "Report", "check", "compare", "explain", "fix", "scan"), "lossprobe.api"
    ),
    **dict.fromkeys(("assert_stable", "benchmark", "exact", "ulp_error"), "lossprobe.testing"),
    **dict.fromkeys(("Finding", "Result"), "lossprobe_reports.model"),
    "watch": "lossprobe.watcher.wrapper",
}

__all__ = [
    "Finding",
    "InternalError",
    "LossprobeError",
    "Options",
    "Report",
    "Result",
    "assert_stable",
    "benchmark",
    "check",
    "compare",
    "exact",
    "explain",
    "fix",
    "reference",
    "scan",
    "strategies",
    "ulp_error",
    "watch",
]


def __getattr__(name: str) -> Any:
    if name == "strategies":
        return import_module("lossprobe.strategies")
    if name not in _HOMES:
        raise AttributeError(f"module 'lossprobe' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
