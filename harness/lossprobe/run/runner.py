"""A whole run: each job in turn on one pool, with a progress bar on a terminal."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tqdm import tqdm

from lossprobe.calling.registry import check_name
from lossprobe.catalog.candidates import is_built_in
from lossprobe.config.options import Settings
from lossprobe.errors import FatalError, LossprobeError, NotJudged
from lossprobe.inputs.files import InputFile
from lossprobe.measure.plan import plan
from lossprobe.run.environment import describe_environment
from lossprobe.run.job import Job
from lossprobe.run.pools import connect
from lossprobe.run.prepare import prepare
from lossprobe.run.result import measure
from lossprobe.workers.pool import Pool
from lossprobe.workers.quotas import affordable_workers
from lossprobe_reports.model import Run, Skipped
from lossprobe_reports.wording import printable

_BRIEF = 1 << 16  # points that take less time than a second worker takes to start
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


def open_pool(jobs: Sequence[Job]) -> Pool:
    scheduler = next((job.settings.scheduler for job in jobs if job.settings.scheduler), None)
    if scheduler:
        return connect(scheduler, jobs)
    cores = affordable_workers()

    def wanted(settings: Settings) -> int:
        brief = settings.at or (
            (settings.points or math.inf) <= _BRIEF and ":" not in (settings.function or "")
        )
        # Workers on one GPU would take turns, each holding its own share of the memory.
        return settings.workers or (1 if brief or settings.hints.device != "cpu" else cores)

    return Pool(max(wanted(job.settings) for job in jobs))


def progress_bar(total: float) -> "tqdm[Any]":
    """On stderr, only on a terminal, and only once the run has taken a second."""
    return tqdm(total=total, bar_format=_BAR, delay=1, leave=False, disable=None, smoothing=0.05)


def run_jobs(pool: Pool, jobs: Sequence[Job]) -> tuple[Run, list[Settings]]:
    """The run, and the settings behind each result.

    A candidate that cannot be measured is listed in `errors`, and the others still run.
    """
    run, settings = Run(), list[Settings]()
    with progress_bar(len(jobs)) as bar:
        for done, job in enumerate(jobs):
            bar.set_description_str(printable(job.candidate.name)[-40:], refresh=False)

            def advance(share: float, end: int = done + 1) -> None:
                bar.update(max(min(share, end - bar.n), 0))

            try:
                _run_job(pool, job, run, advance)
            except FatalError:
                raise
            except LossprobeError as error:
                run.errors.append(omission_of(job, error))
            settings += [job.settings] * (len(run.results) - len(settings))
            bar.update(done + 1 - bar.n)
            if not is_built_in(job.candidate.name) and done + 1 < len(jobs):
                pool.renew()
    run.environment = describe_environment(run) | pool.environment
    return run, settings


def omission_of(job: Job, error: LossprobeError) -> Skipped:
    return Skipped(job.candidate.name, str(error), undecided=isinstance(error, NotJudged))


def add_omissions(run: Run, job: Job, omissions: Sequence[Skipped], measured: bool) -> None:
    if not measured:
        reasons = "; ".join(dict.fromkeys(each.reason for each in omissions))
        run.errors.append(Skipped(job.candidate.name, f"nothing was tested: {reasons}"))
        return
    for each in omissions:
        (run.errors if each.undecided else run.skipped).append(each)


def _run_job(pool: Pool, job: Job, run: Run, advance: Callable[[float], object]) -> None:
    settings, name = job.settings, job.candidate.name
    if job.candidate.pickled is None:
        check_name(name)
    file = InputFile(settings.inputs, pool.scratch) if settings.inputs else None
    omissions, plans = [], []
    for prepared in prepare(pool, job, file.dtypes if file else None):
        if isinstance(prepared, Skipped):
            omissions.append(prepared)
        else:
            expected = prepared.case.expected
            witnesses = job.witnesses_for(expected.format.name, expected.quantity)
            plans.append((prepared, plan(prepared, settings, file, witnesses)))
    total = sum(each.points for _, each in plans if not isinstance(each, str))
    before = len(run.results)
    for prepared, each in plans:
        outcome = (
            each
            if isinstance(each, str)
            else measure(pool, prepared, settings, each, lambda points: advance(points / total))
        )
        if isinstance(outcome, str):
            # A hand-written gradient has no batches, and --batch does not ask for a gradient.
            incidental = settings.batch and not settings.quantity
            omissions.append(prepared.omission(outcome, not incidental))
        else:
            run.results.append(outcome)
    add_omissions(run, job, omissions, len(run.results) > before)
