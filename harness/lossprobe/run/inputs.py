"""A job with `--inputs`: whether the file's items are held to a reference, or it is one call."""

import contextlib
import itertools
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from lossprobe.calling.binding import array_parameters, unbound
from lossprobe.calling.caller import PATIENCE_SECONDS, load
from lossprobe.calling.convention import Candidate
from lossprobe.catalog.candidates import is_ours
from lossprobe.catalog.functions import OWN
from lossprobe.errors import CallNotFound, FatalError, LossprobeError, NotJudged
from lossprobe.inputs.archives import TORCH_SUFFIXES, Archive, OpenArchive
from lossprobe.inputs.calls import FileCall, example_of, file_call, refuse_nan
from lossprobe.inputs.files import InputFile
from lossprobe.loading.specs import describe
from lossprobe.run.job import Job
from lossprobe.run.prepare import prepare
from lossprobe.workers.guard import guard
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import Result, Skipped

type ByItem = Callable[[Job, InputFile, list[Skipped]], Iterable[Result]]
"""Measures a file's elements or rows one by one, where the candidate takes them so."""

_WIDEST_ROW = 1024  # mpmath takes a second for each wider one that it checks
_MOST_BESIDE = 1 << 24  # entries, up to which a reference's results get their effect too
_HARMFUL = ("wrong", "broken")


@dataclass(frozen=True)
class ReadCall:
    """A task. Gives the call and a small example of it; or the error, if the file holds no call."""

    candidate: Candidate
    archive: Archive
    reads: bool = True

    def run(self) -> tuple[FileCall, bytes] | LossprobeError | None:
        loaded = load(self.candidate, None)
        if not self.reads:  # this worker only pays its imports meanwhile
            return None
        hints = replace(self.candidate.hints, example=b"-")
        try:
            _, parameters = guard.run(lambda: unbound(*loaded, hints), PATIENCE_SECONDS)
            required = array_parameters(parameters, [one.name for one in hints.takes])
            call = file_call(self.archive, [*parameters], [*required])
            refuse_nan(call)
        except LossprobeError as error:
            return error
        except Exception as error:
            return LossprobeError(f"{self.candidate.name} cannot be built: {describe(error)}")
        return call, pickle.dumps(example_of(call.open()) | call.settings)


@dataclass(frozen=True)
class _Reading:
    """The ways in which a job's file can be taken. It has at least one."""

    items: InputFile | None
    call: FileCall | None = None
    whole: Job | None = None
    """The job, with the call as its example."""


def _read(pool: Pool, job: Job) -> _Reading:
    settings, hints, name = job.settings, job.candidate.hints, str(job.settings.inputs)
    task = OpenArchive(name, pool.scratch)
    archive = pool.run(task) if name.lower().endswith(TORCH_SUFFIXES) else task.run()
    convention = hints.order, hints.keywords, hints.shape, hints.label_type, hints.returns
    if (
        is_ours(job.candidate.name)
        or settings.function not in (None, OWN)
        or any((*convention, settings.labels, settings.param, hints.log_likelihood))
        or "hess" in (settings.quantity or ())
    ):
        return _Reading(InputFile(archive))
    read, *_ = pool.map(ReadCall(job.candidate, archive, not at) for at in range(pool.size))
    items = None
    with contextlib.suppress(LossprobeError):
        items = InputFile(archive)
    if archive.context.library or hints.takes or hints.example:
        items = None
    if isinstance(read, LossprobeError):
        if items is None or not _suits(items):
            raise read
        return _Reading(items)
    assert read is not None
    call, example = read
    if len(call.keys) > 2 or call.settings or (items and not _suits(items)):
        items = None
    context = archive.context
    hints = replace(
        hints,
        example=example,
        library=hints.library or context.library,
        autocast=hints.autocast or context.autocast,
    )
    whole = replace(
        job,
        candidate=replace(job.candidate, hints=hints),
        settings=replace(settings, hints=hints),
    )
    return _Reading(items, call, whole)


def _suits(items: InputFile) -> bool:
    """Whether it is no more than short rows or elements, with no label to ignore."""
    inputs, *labels = items.arrays
    if inputs.ndim > 1 and (inputs.shape[-1] > _WIDEST_ROW or inputs.ndim > 2) and labels:
        return False
    return not any(array.min() < 0 for array in labels)


def with_example(pool: Pool, job: Job) -> Job:
    """The job, with what its file says of how to call the candidate."""
    reading = _read(pool, job)
    return job if reading.items or reading.whole is None else reading.whole


def results_on_file(
    pool: Pool,
    job: Job,
    skipped: list[Skipped],
    by_item: ByItem,
    advance: Callable[[float], object],
) -> list[Result]:
    reading, results = _read(pool, job), list[Result]()
    call, whole = reading.call, reading.whole
    if call is None or whole is None:
        assert reading.items is not None
        if results := [*by_item(job, reading.items, skipped)]:
            return results
        if not skipped:
            raise NotJudged(f"{job.settings.inputs} does not hold a whole call of the loss")
        return []
    if reading.items:
        with contextlib.suppress(NotJudged, CallNotFound):
            results += by_item(job, reading.items, skipped)
    if not results:
        return _of_whole_call(pool, whole, call, skipped, advance)
    if sum(array.size for array in call.open().values()) > _MOST_BESIDE:
        return results
    try:
        return _with_effects(results, _of_whole_call(pool, whole, call, [], advance))
    except FatalError:
        raise
    except LossprobeError:  # the reference has judged every item
        return results


def _of_whole_call(
    pool: Pool,
    job: Job,
    call: FileCall,
    skipped: list[Skipped],
    advance: Callable[[float], object],
) -> list[Result]:
    from lossprobe.run.batch import batch_results

    job = replace(job, settings=replace(job.settings, function=OWN))
    try:
        cases = [*prepare(pool, job, skipped)]
    except LossprobeError as error:
        error.args = (str(error).replace("its example", f"the arrays {call.describe()}"),)
        raise
    groups = itertools.groupby(cases, lambda one: one.case.expected.format)
    return [
        result
        for _, group in groups
        for result in batch_results(pool, [*group], job.settings, call, advance)
    ]


def _with_effects(results: list[Result], of_batch: list[Result]) -> list[Result]:
    """A batch's own result stands only if it alone does harm, as a float16 sum may."""
    extra = []
    for batch in of_batch:
        alike = [one for one in results if (one.dtype, one.quantity) == (batch.dtype, batch.quantity)]
        harmed = any(one.verdict in _HARMFUL for one in alike)
        if batch.verdict in _HARMFUL and not harmed:
            extra.append(batch)
        if harmed == (batch.verdict in _HARMFUL) and not batch.untested:
            for one in alike:
                one.effect = batch.effect
    return results + extra
