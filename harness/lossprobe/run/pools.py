"""The workers for a run: local ones, or a Dask cluster with the files that its candidates need."""

import math
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from lossprobe.config.options import Settings
from lossprobe.errors import LossprobeError
from lossprobe.loading import specs
from lossprobe.loading.upload import Parcel
from lossprobe.run.environment import DISTRIBUTIONS
from lossprobe.run.job import Job
from lossprobe.workers.pool import Pool
from lossprobe.workers.quotas import affordable_workers

_MOST_BYTES = 64 << 20
_BRIEF = 1 << 16  # points that take less time than a second worker takes to start
_BATCH_BYTES = 1 << 30  # each worker takes half a gigabyte for a batch, and saves only seconds


def _is_one_batch(inputs: str | None) -> bool:
    return bool(inputs and Path(inputs).is_file() and Path(inputs).stat().st_size <= _BATCH_BYTES)


def open_pool(jobs: Sequence[Job], searches: bool = False) -> Pool:
    """With `searches`, more than the jobs' own inputs will be measured, as for a patch."""
    scheduler = next((job.settings.scheduler for job in jobs if job.settings.scheduler), None)
    if scheduler:
        return _connect(scheduler, jobs)
    cores = affordable_workers()

    def wanted(settings: Settings) -> int:
        brief = settings.at or (
            (settings.points or math.inf) <= _BRIEF and ":" not in (settings.function or "")
        )
        brief = brief or (not searches and _is_one_batch(settings.inputs))
        # Workers on one GPU would take turns, each holding its own share of the memory.
        return settings.workers or (1 if brief or settings.hints.device != "cpu" else cores)

    return Pool(max(wanted(job.settings) for job in jobs))


def _connect(address: str, jobs: Sequence[Job]) -> Pool:
    if find_spec("distributed") is None:
        raise LossprobeError("--scheduler needs Dask: pip install 'dask[distributed]'")
    from lossprobe.workers.cluster import ClusterPool

    named = {spec for job in jobs for spec in (job.candidate.name, job.settings.function or "")}
    named |= {source for job in jobs if isinstance(source := job.candidate.hints.example, str)}
    paths = {spec.rpartition(":")[0] for spec in named if specs.is_file_spec(spec)}
    paths |= {spec for spec in named if spec.lower().endswith(".npz")}
    return ClusterPool(
        address,
        [_pack(path) for path in sorted(paths) if Path(path).is_file()],
        [*DISTRIBUTIONS.values()],
    )


def _pack(where: str) -> Parcel:
    """The file, the modules and C libraries beside it, and the packages beside it or around it."""
    path = Path(where).resolve()
    try:
        root, package = specs.package_of(path)
    except SyntaxError, ValueError:  # the worker will say so
        root, package = path.parent, []
    packages = (
        [root / package[0]] if package else [marker.parent for marker in root.glob("*/__init__.py")]
    )
    loose = [] if package else root.iterdir()
    files = {
        path,
        *(
            file
            for file in (*loose, *(inner for top in packages for inner in top.rglob("*")))
            if file.suffix in (".py", ".so")
        ),
    }
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        raise LossprobeError(
            f"the code around {where} is over {_MOST_BYTES >> 20} MiB; install it on the workers, "
            "and name it as module:name"
        )
    contents = {file.relative_to(root).as_posix(): file.read_bytes() for file in files}
    return Parcel(
        where,
        min(str(root), os.path.relpath(root), key=len),
        path.relative_to(root).as_posix(),
        contents,
    )
