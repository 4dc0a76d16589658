"""Puts flags and `[tool.lossprobe]` together."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lossprobe import api
from lossprobe.cli.output import check_paths
from lossprobe.config import pyproject
from lossprobe.errors import LossprobeError
from lossprobe.gate.baselines import Baseline
from lossprobe.run.job import Job

_NARROWING = {"dtype", "quantity", "function", "param"}


@dataclass(frozen=True)
class Project:
    jobs: list[Job]
    baseline: Baseline | None
    out: tuple[Path, ...]
    whole: bool
    """Whether the jobs are all that the project lists."""


def assemble(
    candidates: tuple[str, ...],
    flags: Mapping[str, Any],
    baseline: Path | None,
    out: tuple[Path, ...],
    updating: bool = False,
    gated: bool = True,
) -> Project:
    configured = pyproject.find()
    chosen = configured.select(candidates, flags)
    if not chosen:
        raise LossprobeError(
            "name a candidate, as in `lossprobe check losses.py:my_loss`, or list `candidates` "
            "under [tool.lossprobe] in pyproject.toml"
        )
    out = out or (() if candidates else configured.out)
    check_paths(out)
    # A replayed witness must show its failure, accepted or not.
    path = None if "at" in flags or not gated else baseline or configured.baseline
    return Project(
        [api.job_for(name, parsed) for name, parsed in chosen],
        Baseline(path, may_be_new=updating) if path else None,
        out,
        whole=not candidates and not _NARROWING & flags.keys(),
    )
