"""Shares a campaign's time among its candidates, and each candidate's among its streams."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from lossprobe.calling.registry import check_name
from lossprobe.campaigns.origin import origin_of
from lossprobe.campaigns.stream import Stream
from lossprobe.campaigns.writer import Writer
from lossprobe.config.options import Settings
from lossprobe.errors import FatalError, LossprobeError, NotMeasured
from lossprobe.gate import rules
from lossprobe.gate.baselines import Baseline
from lossprobe.measure.plan import plan
from lossprobe.run.environment import describe_environment
from lossprobe.run.job import Job
from lossprobe.run.prepare import prepare
from lossprobe.run.runner import add_skipped, error_of
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import Result, Run, Skipped

_START_UP_SHARE = 0.03  # of a visit, which begins with fresh workers
_VISITS = 4  # that each candidate should get at the least, if there is time


@dataclass
class _Visit:
    """What the last visit to a candidate left."""

    keys: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    error: Skipped | None = None
    staleness: float | None = None
    """Its most promising stream's; None once it has nothing left to do."""

    def left_out(self, job: Job) -> Run:
        run = Run(errors=[self.error] if self.error else [])
        if not self.error:
            add_skipped(run, job, self.skipped, bool(self.keys))
        return run


def run_campaign(
    store: Writer,
    pool: Pool,
    jobs: Sequence[Job],
    seconds: float,
    baseline: Baseline | None,
    tick: Callable[[], object],
) -> tuple[Run, list[Settings]]:
    """Every stream gets one slice however short the time, so that nothing passes untested."""
    jobs = baseline.applied_to(jobs) if baseline else jobs
    end, visits = time.monotonic() + seconds, dict[Job, _Visit]()

    def visit(job: Job, longest: float) -> None:
        try:
            visits[job] = _visit(store, pool, job, longest, end, baseline, tick)
        except FatalError:
            raise
        except LossprobeError as error:
            visits[job] = _Visit(error=error_of(job, error))
            store.note_failure(job.candidate.name)
        store.note_omissions(job.candidate.name, job.settings.dtype, visits[job].left_out(job))

    for job in jobs:
        visit(job, seconds if len(jobs) == 1 else 0)
    while time.monotonic() < end and (
        open_ := [job for job in jobs if visits[job].staleness is not None]
    ):
        share = seconds if len(open_) == 1 else seconds / (_VISITS * len(jobs))
        visit(min(open_, key=lambda job: visits[job].staleness or 0), share)

    run, settings = Run(), []
    for job, last in visits.items():
        results = [result for result in map(store.result, last.keys) if result is not None]
        run.results += results
        settings += [job.settings] * len(results)
        left_out = last.left_out(job)
        run.errors += left_out.errors
        run.skipped += left_out.skipped
    run.environment = describe_environment(run) | pool.environment
    store.note_environment(run.environment)
    return run, settings


def _visit(
    store: Writer,
    pool: Pool,
    job: Job,
    longest: float,
    end: float,
    baseline: Baseline | None,
    tick: Callable[[], object],
) -> _Visit:
    """Fresh workers and a fresh fingerprint: the code may have been edited since the last visit."""
    start, visit, streams = time.monotonic(), _Visit(), []
    settings = replace(job.settings, stored=True)

    def judge(result: Result) -> None:
        rules.apply(Run(results=[result]), [job.settings], baseline)

    check_name(job.candidate.name)
    pool.renew()
    origin = origin_of(job)
    cases = list(prepare(pool, job, visit.skipped, fingerprinted=True))
    if cases:
        store.note_code(origin, {prepared.fingerprint for prepared in cases})
    for prepared in cases:
        try:
            usual = plan(prepared, settings)
            streams.append(Stream(store, pool, prepared, settings, origin, usual, judge))
        except NotMeasured as why:
            visit.skipped.append(prepared.case.skipped(why))
    store.note_environment(describe_environment(Run()) | pool.environment)
    left_out = Run()  # now, since the visit may take hours
    add_skipped(left_out, job, visit.skipped, bool(streams))
    store.note_omissions(job.candidate.name, settings.dtype, left_out)
    start_up = time.monotonic() - start
    leave = min(end, start + (max(longest, min(start_up / _START_UP_SHARE, 4 * longest))))
    for stream in streams:
        stream.conclude()  # what a kill interrupted
    while open_ := [
        stream
        for stream in streams
        if not stream.finished and (time.monotonic() < leave or not stream.state.seconds)
    ]:
        min(open_, key=lambda stream: stream.staleness).advance()
        tick()
    for stream in streams:
        stream.conclude()
    visit.keys = [stream.key for stream in streams if stream.skipped is None]
    visit.skipped += [stream.skipped for stream in streams if stream.skipped is not None]
    visit.staleness = min(
        (stream.staleness for stream in streams if not stream.finished), default=None
    )
    return visit
