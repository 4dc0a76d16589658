"""The versions and the CPU behind a run."""

from lossprobe.catalog.candidates import LIBRARY_PACKAGES
from lossprobe.workers import machine
from lossprobe_reports.model import Run

DISTRIBUTIONS = {**LIBRARY_PACKAGES, "jax": "jax", "mlx": "mlx"}


def describe_environment(run: Run) -> dict[str, str]:
    used = {name for result in run.results for name in (result.candidate, result.library)}
    return machine.describe([package for name, package in DISTRIBUTIONS.items() if name in used])
