"""A whole run: each job in turn on one pool, with a progress bar on a terminal."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from lossprobe.calling.registry import check_name
from lossprobe.catalog.candidates import is_built_in, is_ours
from lossprobe.catalog.functions import OWN
from lossprobe.config.options import Settings
from lossprobe.errors import FatalError, LossprobeError, NotJudged, NotMeasured
from lossprobe.inputs.files import InputFile
from lossprobe.measure.case import Case
from lossprobe.measure.pace import Pace
from lossprobe.measure.plan import plan
from lossprobe.run.environment import describe_environment
from lossprobe.run.inputs import results_on_file
from lossprobe.run.job import Job
from lossprobe.run.prepare import prepare
from lossprobe.run.result import measure
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import Result, Run, Skipped
from lossprobe_reports.wording import printable

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


def progress_bar(total: float) -> tqdm[Any]:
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
                run_job(pool, job, run, advance)
            except FatalError:
                raise
            except LossprobeError as error:
                run.errors.append(error_of(job, error))
            settings += [job.settings] * (len(run.results) - len(settings))
            bar.update(done + 1 - bar.n)
            if not is_built_in(job.candidate.name) and done + 1 < len(jobs):
                pool.renew()
    run.environment = describe_environment(run) | pool.environment
    return run, settings


def error_of(job: Job, error: LossprobeError) -> Skipped:
    return Skipped(job.candidate.name, str(error), undecided=isinstance(error, NotJudged))


def add_skipped(run: Run, job: Job, skipped: Sequence[Skipped], measured: bool) -> None:
    if not measured:
        reasons = "; ".join(dict.fromkeys(part.reason for part in skipped))
        run.errors.append(Skipped(job.candidate.name, f"nothing was tested: {reasons}"))
        return
    for part in skipped:
        (run.errors if part.undecided else run.skipped).append(part)


def run_job(pool: Pool, job: Job, run: Run, advance: Callable[[float], object]) -> None:
    if job.candidate.pickled is None:
        check_name(job.candidate.name)
    skipped, before = list[Skipped](), len(run.results)
    planned = functools.partial(_planned, pool, advance)
    if job.settings.inputs:
        run.results += results_on_file(pool, job, skipped, planned, advance)
    else:
        run.results += planned(job, None, skipped)
    add_skipped(run, job, skipped, len(run.results) > before)


def _planned(
    pool: Pool,
    advance: Callable[[float], object],
    job: Job,
    file: InputFile | None,
    skipped: list[Skipped],
) -> Iterator[Result]:
    """The results of a search or a sweep, or of a file's elements or rows one by one."""
    settings, plans = job.settings, []
    named = is_ours(job.candidate.name) or settings.function not in (None, OWN)

    @contextlib.contextmanager
    def skippable(case: Case) -> Iterator[None]:
        try:
            yield
        except NotMeasured as why:
            # A hand-written gradient has no batches, and --batch does not ask for a gradient.
            # Nor does one label ask for the case that has the others.
            parted = case.only_soft or any(other.case.only_soft for other in cases)
            why.asked = bool(settings.quantity or not settings.batch) and not (
                parted and (settings.at or settings.labels)
            )
            skipped.append(case.skipped(why))

    cases = [*prepare(pool, job, skipped, file.dtypes if file else None)]
    cases = [one for one in cases if not file or file.suits(one.case.expected.function, named)]
    for prepared in cases:
        expected = prepared.case.expected
        witnesses = job.witnesses_for(expected.format.name, expected.quantity)
        with skippable(prepared.case):
            planned = plan(prepared, settings, file, witnesses)
            if not (settings.points or settings.exhaustive or settings.at or file):
                affordable = pool.run_or(Pace(prepared.case, planned.points), math.inf)
                prepared = replace(prepared, affordable=affordable)
                planned = plan(prepared, settings, file, witnesses)
            plans.append((prepared, planned))
    total = sum(planned.points for _, planned in plans)
    for prepared, planned in plans:
        with skippable(prepared.case):
            yield measure(pool, prepared, settings, planned, lambda n: advance(n / total))
