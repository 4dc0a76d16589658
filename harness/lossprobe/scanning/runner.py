"""Checks the losses that were found: each worker takes one after another."""

import collections
import contextlib
import itertools
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from lossprobe.calling.convention import Candidate
from lossprobe.config import options
from lossprobe.errors import FatalError, InternalError, LossprobeError
from lossprobe.loading.scripts import REFUSES_TRAINING
from lossprobe.run.environment import describe_environment
from lossprobe.run.job import Job
from lossprobe.run.runner import error_of, progress_bar, run_job
from lossprobe.scanning.discover import Found, Loss
from lossprobe.scanning.state import IsReusable
from lossprobe.workers.pool import Pool, Task
from lossprobe.workers.quotas import affordable_workers
from lossprobe_reports.model import Run, Skipped
from lossprobe_reports.wording import printable

DEFAULTS = {"dtype": ("float32",)}
MOST_SECONDS = 180  # for one loss, its imports included


class _LimitedPool(Pool):
    """One worker, which is stopped when a loss has had its time."""

    expired = False

    @contextlib.contextmanager
    def limited(self) -> Iterator[None]:
        def expire() -> None:
            self.expired = True
            self.kill_busy()

        timer = threading.Timer(MOST_SECONDS, expire)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if self.expired:
                self.expired = False
                raise LossprobeError(
                    f"it took over {MOST_SECONDS} s; `lossprobe check` has no such limit"
                )

    def _run(self, task: Task[Any]) -> Any:
        if self.expired:
            raise FatalError
        return super()._run(task)


def _job_for(loss: Loss, parsed: Mapping[str, Any]) -> Job:
    settings = options.settings_from({**DEFAULTS, "extract": loss.in_script, **parsed})
    return Job(
        Candidate(loss.spec, settings.hints), replace(settings, illustrated=False, brief=True)
    )


def _program(loss: Loss) -> object:
    """Losses of one program can share a worker's modules, as they would in training."""
    folders = itertools.dropwhile(
        lambda it: (it / "__init__.py").is_file(), loss.file.path.resolve().parents
    )
    return loss.file.module.partition(".")[0] or next(folders, Path())


def check_all(found: Found, parsed: Mapping[str, Any]) -> tuple[Run, dict[str, Job]]:
    """With the job of each loss, by its name."""
    losses = found.losses
    jobs = [_job_for(loss, parsed) for loss in losses]
    runs = [Run() for _ in losses]
    # A worker that has imported one framework would offer its arrays to code in another.
    waiting = collections.deque(sorted(range(len(losses)), key=lambda at: losses[at].frameworks))
    size = min(jobs[0].settings.workers or affordable_workers(), len(losses)) if losses else 1
    lock = threading.Lock()

    def work(pool: _LimitedPool) -> None:
        pool.variables, last = {REFUSES_TRAINING: "1"}, None
        while True:
            with lock:
                if not waiting:
                    return
                at = waiting.popleft()
                bar.set_description_str(printable(losses[at].name)[-30:], refresh=False)
            if last:
                same = last.frameworks == losses[at].frameworks or (
                    last.file.module and _program(last) == _program(losses[at])
                )
                pool.renew(
                    unless=IsReusable(_program(last) == _program(losses[at])) if same else None
                )
            last = losses[at]
            jobs[at] = _check(pool, losses[at], jobs[at], runs[at])
            with lock:
                bar.update()

    with (
        progress_bar(len(losses)) as bar,
        ThreadPoolExecutor(size) as threads,
        contextlib.ExitStack() as stack,
    ):
        pools = [stack.enter_context(_LimitedPool(1)) for _ in range(size)]
        stack.callback(waiting.clear)  # at an interrupt, before the pools close
        list(threads.map(work, pools))
    run = Run(
        results=[result for one in runs for result in one.results],
        skipped=[skipped for one in runs for skipped in one.skipped],
        errors=[*found.unread, *(error for one in runs for error in one.errors)],
        places={loss.spec: loss.place for loss in losses},
    )
    run.environment = describe_environment(run)
    return run, {job.candidate.name: job for job in jobs}


def _check(pool: _LimitedPool, loss: Loss, job: Job, run: Run) -> Job:
    """Returns the job as a later check should have it."""
    try:
        with pool.limited():
            run_job(pool, job, run, lambda _: None)
    except Exception as error:  # not even a fault of ours may stop the rest
        run.results.clear()
        run.errors.clear()
        run.errors.append(
            error_of(job, error if isinstance(error, LossprobeError) else InternalError.of(error))
        )
        if isinstance(error, InternalError):
            pool.renew()
    for result in [*run.results] * loss.is_metric:
        if any(finding.kind == "no-gradient" for finding in result.findings):
            run.results.remove(result)
            run.skipped.append(
                Skipped(
                    loss.spec, "it is a metric, with no gradient", result.dtype, result.quantity
                )
            )
            job = replace(job, settings=replace(job.settings, quantity=("value",)))
    return job
