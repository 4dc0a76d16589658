"""From a job to its cases: how to call the candidate, in which dtypes, for which quantities."""

import dataclasses
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import PATIENCE_SECONDS, load
from lossprobe.calling.fingerprints import note_opened_files
from lossprobe.calling.infer import Probe, Probed
from lossprobe.catalog.candidates import is_built_in, is_ours
from lossprobe.catalog.functions import DEFAULT_FUNCTION, FUNCTIONS, Function, taking
from lossprobe.catalog.signature import Interval
from lossprobe.config.options import Settings
from lossprobe.config.values import suggestion
from lossprobe.errors import LossprobeError, NotMeasured, WorkerFailure
from lossprobe.measure.case import WORKING, Case, Prepared
from lossprobe.measure.evaluator import recorder
from lossprobe.run.capabilities import examine_paths, refusal_of
from lossprobe.run.job import Job
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import dtype_of, snap
from lossprobe.scoring.user_reference import describe_reference
from lossprobe.workers.guard import guard
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import DEVICE_LOST
from lossprobe_references.formats import FORMATS, Format
from lossprobe_reports import wording
from lossprobe_reports.model import Skipped

_MOST_FATAL_PROBES = 2


@dataclass(frozen=True)
class DescribeReference:
    spec: str

    def run(self) -> Function:
        return guard.run(lambda: describe_reference(self.spec), PATIENCE_SECONDS)


@dataclass(frozen=True)
class WarmUp:
    """Pays the imports on every worker at once; one of them also probes the candidate."""

    probe: Probe
    probes: bool

    def run(self) -> Probed | None:
        if self.probe.fingerprinted:
            note_opened_files()
        load(self.probe.candidate, self.probe.function)
        probed = self.probe.run() if self.probes else None
        empty = np.empty(0)
        recorder().add((empty,) * 5, (1, empty, 1))
        for format in self.probe.formats:
            dtype_of(format)
        return probed


def prepare(
    pool: Pool,
    job: Job,
    skipped: list[Skipped],
    default_dtypes: tuple[str, ...] | None = None,
    fingerprinted: bool = False,
) -> Iterator[Prepared]:
    """Adds to `skipped` what it leaves out. That is `undecided` if the settings name it."""
    settings, name = job.settings, job.candidate.name
    function = _named_function(pool, job)
    probed = _probe(pool, job, function, fingerprinted)
    check_params(probed.function, settings)
    returned = probed.convention.measured
    optional = ["grad"] * ("value" in returned and probed.has_gradient and not is_built_in(name))
    for dtype in settings.dtype or default_dtypes or FORMATS:
        if not settings.dtype and probed.own_format not in (None, dtype):
            skipped.append(
                Skipped(name, f"it computes in {probed.own_format}, on Python floats", dtype)
            )
            continue
        domain = _domain(probed.function, settings, FORMATS[dtype])
        if domain is None:
            reason = "no input of the function lies within --logits"
            skipped.append(Skipped(name, reason, dtype, undecided=bool(settings.dtype)))
            continue
        expected = Expected(
            probed.function,
            probed.params,
            returned[0],
            FORMATS[dtype],
            settings.max_ulp,
            scale=probed.scale,
        )
        plainest = Case(
            job.candidate,
            function,
            probed.convention,
            expected,
            settings.timeout,
            domain,
            working=_working(probed.function, settings),
            dtype_named=bool(settings.dtype or settings.at),
            declared=probed.declared,
            batched=probed.batched,
        )
        refused = refusal_of(pool, plainest, "dtype") if probed.answered else None
        if refused and refused.on_purpose:
            skipped.append(Skipped(name, refused.message, dtype, undecided=bool(settings.dtype)))
            continue
        for quantity in dict.fromkeys(settings.quantity or (*returned, *optional)):
            asked = dataclasses.replace(expected, quantity=quantity)
            tests_nan = not settings.logits and not _nan_stays_local(asked)
            case = dataclasses.replace(plainest, expected=asked, tests_nan=tests_nan)
            try:
                if quantity not in probed.function.quantities:
                    raise NotMeasured(f"{probed.function.name} has no {quantity}")
                yield examine_paths(pool, case, probed, job)
            except NotMeasured as why:
                skipped.append(case.skipped(why))


def prepare_first(pool: Pool, job: Job) -> Prepared:
    skipped = list[Skipped]()
    for prepared in prepare(pool, job, skipped):
        return prepared
    raise LossprobeError(wording.skipped_text(skipped[0]))


def _working(function: Function, settings: Settings) -> float:
    if settings.logits or settings.at or settings.inputs:
        return math.inf
    return max([WORKING, *(abs(end) for end in function.domain if math.isfinite(end))])


def _nan_stays_local(expected: Expected) -> bool:
    """Each entry of -t/y depends on its own y alone, so the others are rightly numbers."""
    return (expected.function.name, expected.quantity) == ("cross-entropy", "grad")


def _named_function(pool: Pool, job: Job) -> Function | None:
    name = job.settings.function
    if name is None:
        fitting = taking(dict(job.settings.param)) or DEFAULT_FUNCTION
        return fitting if is_ours(job.candidate.name) else None
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    try:
        return pool.run(DescribeReference(name))
    except WorkerFailure as failure:
        raise LossprobeError(f"the reference {name} does not load: {failure}") from None


def check_params(function: Function, settings: Settings) -> None:
    parameters = {parameter.name: parameter for parameter in function.parameters}
    for name, value in settings.param:
        if name not in parameters:
            raise LossprobeError(
                f"{function.name} has no parameter {name}{suggestion(name, parameters) or '.'} "
                "Use --arg for an argument of the candidate alone"
            )
        low, high = parameters[name].allowed
        if value != parameters[name].default and (value is None or not low <= value <= high):
            raise LossprobeError(f"--param {name} must be from {low:g} to {high:g}, not {value}")


def _probe(pool: Pool, job: Job, function: Function | None, fingerprinted: bool) -> Probed:
    settings = job.settings
    params = dict(settings.param)
    for option in [function] if function else FUNCTIONS.values():
        if function or params.keys() <= dict(option.params({})).keys():
            check_params(option, settings)
    formats = tuple(FORMATS[dtype] for dtype in settings.dtype or ())
    task = Probe(
        job.candidate,
        function,
        params,
        settings.quantity,
        formats,
        settings.timeout,
        fingerprinted,
        job.pin,
    )
    while len(task.fatal) < _MOST_FATAL_PROBES:
        try:
            probed, *_ = pool.map(WarmUp(task, probes=not at) for at in range(pool.size))
            assert probed is not None
            return probed
        except WorkerFailure as error:
            failure = error
        if failure.call == 0:
            cause = f"it ran for {PATIENCE_SECONDS:g} s" if failure.hung else failure
            raise LossprobeError(
                f"{job.candidate.name} does not load ({cause}); --extract runs only the named "
                "definition and what it needs"
            )
        if str(failure) == DEVICE_LOST and task.candidate.hints.device != "cpu":
            # Probes stray outside a loss's domain on purpose. On the CPU torch only raises there.
            hints = dataclasses.replace(settings.hints, device="cpu", library="torch")
            task = dataclasses.replace(
                task, candidate=dataclasses.replace(job.candidate, hints=hints)
            )
        else:
            task = dataclasses.replace(task, fatal=(*task.fatal, failure.call))
    plain = task.plain_call()
    if plain is None:
        raise LossprobeError(
            f"{job.candidate.name} could not be called: its process ended on the first probes "
            f"({failure}). If it should take them, name its --function"
        )
    # With no fingerprint to go by, a campaign must take it for new code each time.
    return dataclasses.replace(plain, fingerprint=uuid.uuid4().hex)


def _domain(function: Function, settings: Settings, format: Format) -> Interval | None:
    """A finite end that the format cannot reach stops at its largest float."""
    asked = settings.logits or function.domain
    ends = np.array([max(asked[0], function.domain[0]), min(asked[1], function.domain[1])])
    if (
        ends[0] > ends[1]
        or np.inf > ends[0] > format.largest
        or -np.inf < ends[1] < -format.largest
    ):
        return None
    low, high = snap(
        np.where(np.isinf(ends), ends, np.clip(ends, -format.largest, format.largest)), format
    )
    return float(low), float(high)
