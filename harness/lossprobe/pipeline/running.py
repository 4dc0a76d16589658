"""A whole run: each job in turn on one pool, with a progress bar on a terminal."""

import os
from collections.abc import Callable, Sequence

from tqdm import tqdm

from lossprobe.candidates.catalog import is_built_in
from lossprobe.candidates.registry import check_name
from lossprobe.errors import InternalError, LossprobeError
from lossprobe.options import Settings
from lossprobe.pipeline.admitting import admit
from lossprobe.pipeline.environment import describe_environment
from lossprobe.pipeline.input_files import InputFile
from lossprobe.pipeline.job import Job
from lossprobe.pipeline.measuring import measure
from lossprobe.pipeline.planning import plan
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import Omission, Run
from lossprobe_reports.wording import printable

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


def pool_size(jobs: Sequence[Job]) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(job.settings.workers or cores or 1 for job in jobs)


def run_jobs(pool: Pool, jobs: Sequence[Job]) -> tuple[Run, list[Settings]]:
    """The run, and the settings behind each result.

    A candidate that cannot be measured is listed in `errors`, and the others still run.
    """
    run, settings = Run(), list[Settings]()
    with tqdm(
        total=len(jobs), bar_format=_BAR, delay=1, leave=False, disable=None, smoothing=0.05
    ) as bar:
        for done, job in enumerate(jobs):
            bar.set_description_str(printable(job.candidate.name)[-40:], refresh=False)
            try:
                _run_job(
                    pool, job, run, lambda share: bar.update(max(min(share, done + 1 - bar.n), 0))
                )  # noqa: B023
            except InternalError:
                raise
            except LossprobeError as error:
                run.errors.append(Omission(job.candidate.name, str(error)))
            settings += [job.settings] * (len(run.results) - len(settings))
            bar.update(done + 1 - bar.n)
            if not is_built_in(job.candidate.name) and done + 1 < len(jobs):
                pool.renew()
    run.environment = describe_environment(run)
    return run, settings


def _run_job(pool: Pool, job: Job, run: Run, advance: Callable[[float], object]) -> None:
    settings, name = job.settings, job.candidate.name
    if job.candidate.pickled is None:
        check_name(name)
    file = InputFile(settings.inputs, pool.scratch) if settings.inputs else None
    omissions, plans = [], []
    for admitted in admit(pool, job, file.dtypes if file else None):
        if isinstance(admitted, Omission):
            omissions.append(admitted)
        else:
            plans.append((admitted, plan(admitted, settings, file)))
    total = sum(each.points for _, each in plans if not isinstance(each, str))
    before = len(run.results)
    for admitted, each in plans:
        outcome = (
            each
            if isinstance(each, str)
            else measure(pool, admitted, settings, each, lambda points: advance(points / total))
        )
        if isinstance(outcome, str):
            target = admitted.subject.target
            omissions.append(Omission(name, outcome, target.format.name, target.quantity))
        else:
            run.results.append(outcome)
    if len(run.results) == before:
        reasons = "; ".join(dict.fromkeys(each.reason for each in omissions))
        raise LossprobeError(f"nothing was tested: {reasons}")
    run.skipped += omissions
