"""A job with `--inputs`: whether the file's items are held to a reference, or it is one call."""

import contextlib
import itertools
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from lossprobe.calling.binding import array_parameters, unbound
from lossprobe.calling.caller import PATIENCE_SECONDS, load
from lossprobe.calling.convention import Candidate
from lossprobe.catalog.candidates import is_ours
from lossprobe.catalog.functions import OWN
from lossprobe.errors import CallNotFound, FatalError, LossprobeError, NotJudged
from lossprobe.inputs.archives import TORCH_SUFFIXES, Archive, OpenArchive
from lossprobe.inputs.calls import FileCall, example_of, file_call, refuse_nan
from lossprobe.inputs.files import WIDEST_ROW, InputFile
from lossprobe.inputs.leading import is_cross_entropy, write_leading
from lossprobe.loading.specs import describe
from lossprobe.run.batch import batch_results
from lossprobe.run.job import Job
from lossprobe.run.prepare import prepare
from lossprobe.workers.guard import guard
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import Result, Skipped

type ByItem = Callable[[Job, InputFile, list[Skipped]], Iterable[Result]]
"""Measures a file's elements or rows one by one, where the candidate takes them so."""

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
        hints = replace(self.candidate.hints, example=b"-")  # as with one, options are listed too
        try:
            _, parameters = guard.run(lambda: unbound(*loaded, hints), PATIENCE_SECONDS)
            required = array_parameters(parameters, [one.name for one in hints.takes])
            call = file_call(self.archive, [*parameters], [*required])
        except LossprobeError as error:
            return error
        except Exception as error:
            return LossprobeError(f"{self.candidate.name} cannot be built: {describe(error)}")
        return call, pickle.dumps(example_of(call.open()))


@dataclass(frozen=True)
class _Reading:
    """The ways in which a job's file can be taken."""

    job: Job
    """With what the file says of how to call the candidate."""
    pair: InputFile | None
    """As predictions and labels, if it can be."""
    call: FileCall | None = None
    example: bytes = b""

    @property
    def by_item(self) -> bool:
        """Whether a reference could judge all of it: elements or short rows, and none ignored."""
        if self.pair is None or self.call is None:
            return self.call is None
        inputs, *labels = self.pair.arrays
        if any(array.min() < 0 for array in labels):
            return False
        dense = all(array.size == inputs.size for array in labels)
        last = all(array.shape == inputs.shape[:-1] for array in labels)
        return dense or (last and inputs.shape[-1] <= WIDEST_ROW)

    @property
    def whole(self) -> Job:
        return _with_hints(self.job, example=self.example)


def _with_hints(job: Job, **changes: Any) -> Job:
    hints = replace(job.candidate.hints, **changes)
    candidate, settings = replace(job.candidate, hints=hints), replace(job.settings, hints=hints)
    return replace(job, candidate=candidate, settings=settings)


def _with_settings(job: Job, codes: dict[str, str]) -> Job:
    """`--arg` comes first."""
    return _with_hints(job, arg=(*(codes | dict(job.candidate.hints.arg)).items(),))


def _read(pool: Pool, job: Job) -> _Reading:
    settings, hints, name = job.settings, job.candidate.hints, str(job.settings.inputs)
    task = OpenArchive(name, pool.scratch)
    archive = pool.run(task) if name.lower().endswith(TORCH_SUFFIXES) else task.run()
    context = archive.context
    if not is_ours(job.candidate.name):
        library, autocast = hints.library or context.library, hints.autocast or context.autocast
        job = _with_hints(job, library=library, autocast=autocast if library == "torch" else None)
    convention = hints.order, hints.keywords, hints.shape, hints.label_type, hints.returns
    if (
        is_ours(job.candidate.name)
        or settings.function not in (None, OWN)
        or any((*convention, settings.labels, settings.param, hints.log_likelihood))
        or "hess" in (settings.quantity or ())
    ):
        saved = {} if is_ours(job.candidate.name) else context.settings
        return _Reading(_with_settings(job, saved), InputFile(archive))
    read, *_ = pool.map(ReadCall(job.candidate, archive, not at) for at in range(pool.size))
    pair = None
    with contextlib.suppress(LossprobeError):
        pair = None if hints.takes or hints.example else InputFile(archive)
    if isinstance(read, LossprobeError):
        if pair is None or len(archive.arrays) > 1:
            raise read
        return _Reading(job, pair)
    assert read is not None
    call, example = read
    job = _with_settings(job, {name: repr(value) for name, value in call.settings.items()})
    same = pair and set(call.keys.values()) == set(pair.keys)
    if context.library and not settings.dtype and pair and same:
        job = replace(job, settings=replace(job.settings, dtype=pair.dtypes))
    return _Reading(job, pair if same else None, call, example)


def as_saved(pool: Pool, job: Job) -> Job:
    """The job, with what its file says of how to call the candidate."""
    if not job.settings.inputs:
        return job
    reading = _read(pool, job)
    return reading.job if reading.by_item and _is_known(pool, reading) else reading.whole


def _is_known(pool: Pool, reading: _Reading) -> bool:
    """Whether the candidate can be measured without the file's call to go by."""
    if reading.call is None or reading.pair is None:
        return True
    with contextlib.suppress(NotJudged, CallNotFound):
        first = next(prepare(pool, reading.job, [], reading.pair.dtypes), None)
        return first is not None and not first.case.expected.function.whole
    return False


def results_on_file(
    pool: Pool,
    job: Job,
    skipped: list[Skipped],
    by_item: ByItem,
    advance: Callable[[float], object],
) -> list[Result]:
    reading, results = _read(pool, job), list[Result]()
    job, pair, call = reading.job, reading.pair, reading.call
    if call is None:
        assert pair is not None
        results += by_item(job, pair, skipped)
        if not results and not skipped:
            raise NotJudged(
                f"{pair.name} cannot be given to {job.candidate.name} item by item: "
                "name its arrays as the loss's parameters, and pass no flag for a catalogued one"
            )
        return results
    if pair and reading.by_item:
        with contextlib.suppress(NotJudged, CallNotFound):
            results += by_item(job, pair, skipped)
    if not results:
        results = _of_whole_call(pool, reading.whole, call, skipped, advance)
        if not results and not skipped and len(call.keys) == 1:  # it takes an element at a time
            return [*by_item(reading.whole, InputFile(call.archive), skipped)]
        return results + (_slips(pool, job, pair, results, by_item) if pair else [])
    if sum(array.size for array in call.open().values()) > _MOST_BESIDE:
        return results
    try:
        return _with_effects(results, _of_whole_call(pool, reading.whole, call, [], advance))
    except FatalError:
        raise
    except LossprobeError:  # the reference has judged every item
        return results


def _slips(
    pool: Pool, job: Job, pair: InputFile, results: list[Result], by_item: ByItem
) -> list[Result]:
    """What only a reference shows, such as a clamp on the logits, on the rows' leading classes."""
    path, found = pool.scratch / "leading.npz", list[Result]()
    harmless = not any(result.verdict in _HARMFUL for result in results)
    if job.settings.function or not harmless or len(pair.arrays) != 2:
        return []
    losses = (one.effect.loss[1] for one in results if one.effect and one.effect.loss)
    if any(is_cross_entropy(float.fromhex(true), *pair.arrays) for true in losses):
        return []
    try:
        if write_leading(path, *pair.arrays):
            leading = OpenArchive(str(path), pool.scratch).run()
            leading.name = f"the leading classes of {pair.name}"
            settings = replace(job.settings, illustrated=False, quantity=("value",))
            found += by_item(replace(job, settings=settings), InputFile(leading), [])
    except FatalError:
        raise
    except LossprobeError:  # it is no catalogued function
        return []
    return [one for one in found if one.verdict in _HARMFUL and one.truth == "reference"]


def _of_whole_call(
    pool: Pool,
    job: Job,
    call: FileCall,
    skipped: list[Skipped],
    advance: Callable[[float], object],
) -> list[Result]:
    refuse_nan(call)
    job = replace(job, settings=replace(job.settings, function=OWN))
    try:
        cases = [*prepare(pool, job, skipped)]
    except LossprobeError as error:
        error.args = (str(error).replace("its example", f"the arrays {call.describe()}"),)
        raise
    cases = [one for one in cases if one.case.expected.function.whole]  # not of one number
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
        alike = [
            one for one in results if (one.dtype, one.quantity) == (batch.dtype, batch.quantity)
        ]
        harmed = any(one.verdict in _HARMFUL for one in alike)
        if batch.verdict in _HARMFUL and not harmed:
            extra.append(batch)
        if harmed == (batch.verdict in _HARMFUL) and not batch.untested:
            for one in alike:
                one.effect = batch.effect
    return results + extra
