"""From a job to its subjects: how to call the candidate, in which dtypes, for which quantities."""

import dataclasses
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.candidates.calling import PATIENCE_SECONDS
from lossprobe.candidates.catalog import is_built_in, is_ours
from lossprobe.candidates.probing import Probe, Probed, plain_call
from lossprobe.errors import LossprobeError
from lossprobe.fixes.printing import Fix, fix_for
from lossprobe.functions import DEFAULT_FUNCTION, FUNCTIONS, Function, Interval
from lossprobe.options import DTYPES, Settings
from lossprobe.parsing import suggestion
from lossprobe.pipeline.job import Job
from lossprobe.scoring.floats import snap
from lossprobe.scoring.target import Target
from lossprobe.tasks import capacity
from lossprobe.tasks.admission import (
    DescribeReference,
    Inspect,
    Refusal,
    Traits,
    VmapAgrees,
    WarmUp,
)
from lossprobe.tasks.rows import CLASS_COUNTS
from lossprobe.tasks.subject import Subject
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import DEVICE_LOST, Death
from lossprobe_references.formats import FORMATS, Format
from lossprobe_reports.model import Omission

_MOST_FATAL_PROBES = 2


@dataclass(frozen=True)
class Admitted:
    subject: Subject
    traits: Traits
    remarks: tuple[str, ...]
    skipped: tuple[str, ...]
    fingerprint: str

    def omission(self, reason: str) -> Omission:
        target = self.subject.target
        return Omission(self.subject.candidate.name, reason, target.format.name, target.quantity)

    def fix(self) -> Fix:
        target, convention = self.subject.target, self.subject.convention
        return fix_for(target.function, target.params, self.traits.library, convention.labels_first)


def admit(
    pool: Pool, job: Job, default_dtypes: tuple[str, ...] | None, fingerprinted: bool = False
) -> Iterator[Admitted | Omission]:
    settings, name = job.settings, job.candidate.name
    function = _named_function(pool, job)
    probed = _probe(pool, job, function, fingerprinted)
    check_params(probed.function, settings)
    returned = probed.convention.measured
    for dtype in settings.dtype or default_dtypes or DTYPES:
        if not settings.dtype and probed.own_format not in (None, dtype):
            yield Omission(name, f"it computes in {probed.own_format}, on Python floats", dtype)
            continue
        domain = _domain(probed.function, settings, FORMATS[dtype])
        if domain is None:
            yield Omission(name, "no input of the function lies within --logits", dtype)
            continue
        wanted = settings.quantity or (*returned, *(["grad"] if "value" in returned else []))
        for quantity in dict.fromkeys(wanted):
            if quantity not in probed.function.quantities:
                yield Omission(name, f"{probed.function.name} has no {quantity}", dtype, quantity)
                continue
            optional = not settings.quantity and quantity not in returned
            if optional and (is_built_in(name) or not probed.has_gradient):
                continue
            target = Target(
                probed.function, probed.params, quantity, FORMATS[dtype], settings.max_ulp
            )
            subject = Subject(
                job.candidate,
                function,
                probed.convention,
                target,
                settings.timeout,
                domain,
                not settings.logits and not _nan_stays_local(target),
            )
            examined = _examine(pool, subject, probed, optional)
            if isinstance(examined, Admitted) and _may_get_widest_rows(subject, settings):
                examined = _within_its_memory(pool, examined)
            yield examined


def _may_get_widest_rows(subject: Subject, settings: Settings) -> bool:
    searched = not (settings.at or settings.inputs)
    enough = (settings.points or math.inf) >= CLASS_COUNTS[-1]
    return subject.target.function.rows and searched and enough and settings.hints.device == "cpu"


def _within_its_memory(pool: Pool, admitted: Admitted) -> Admitted:
    if pool.run(capacity.LacksRoom(admitted.subject)) is not True:
        return admitted
    reason = f"rows of {CLASS_COUNTS[-1]:,} classes: one takes it over {capacity.GIGABYTES} GB"
    return dataclasses.replace(
        admitted,
        subject=dataclasses.replace(admitted.subject, takes_widest_rows=False),
        skipped=(*admitted.skipped, reason),
    )


def _nan_stays_local(target: Target) -> bool:
    """Each entry of -t/y depends on its own y alone, so the others are rightly numbers."""
    return (target.function.name, target.quantity) == ("cross-entropy", "grad")


def _named_function(pool: Pool, job: Job) -> Function | None:
    name = job.settings.function
    if name is None:
        given = dict(job.settings.param).keys()
        fitting = (each for each in FUNCTIONS.values() if given <= dict(each.params({})).keys())
        return next(fitting, DEFAULT_FUNCTION) if is_ours(job.candidate.name) else None
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    described = pool.run(DescribeReference(name))
    if isinstance(described, Death):
        raise LossprobeError(f"the reference {name} does not load: {described.cause}")
    return described


def check_params(function: Function, settings: Settings) -> None:
    parameters = {each.name: each for each in function.parameters}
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
    for each in [function] if function else FUNCTIONS.values():
        if function or params.keys() <= dict(each.params({})).keys():
            check_params(each, settings)
    formats = tuple(FORMATS[each] for each in settings.dtype or ())
    task = Probe(
        job.candidate, function, params, settings.quantity, formats, settings.timeout, fingerprinted
    )
    while len(task.fatal) < _MOST_FATAL_PROBES:
        outcome, *_ = pool.map(WarmUp(task, probes=not at) for at in range(pool.size))
        if isinstance(outcome, Probed):
            return outcome
        assert isinstance(outcome, Death)
        if outcome.call == 0:
            cause = f"it ran for {PATIENCE_SECONDS:g} s" if outcome.hung else outcome.cause
            raise LossprobeError(
                f"{job.candidate.name} does not load ({cause}); --extract runs only the named "
                "definition and what it needs"
            )
        if outcome.cause == DEVICE_LOST and task.candidate.hints.device != "cpu":
            # Probes stray outside a loss's domain on purpose. On the CPU torch only raises there.
            hints = dataclasses.replace(settings.hints, device="cpu", library="torch")
            task = dataclasses.replace(
                task, candidate=dataclasses.replace(job.candidate, hints=hints)
            )
        else:
            task = dataclasses.replace(task, fatal=(*task.fatal, outcome.call))
    # With no fingerprint to go by, a campaign must take it for new code each time.
    return dataclasses.replace(
        plain_call(job.candidate, function, params), fingerprint=uuid.uuid4().hex
    )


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


def _examine(pool: Pool, subject: Subject, probed: Probed, optional: bool) -> Admitted | Omission:
    """A death here decides nothing: the measurement will meet it again, and report it."""
    if not probed.answered:
        traits = Traits("f(x, labels) on 1-D arrays; it failed on every probe")
        return Admitted(subject, traits, probed.remarks, (), probed.fingerprint)
    target, convention = subject.target, subject.convention

    def omit(reason: str) -> Omission:
        return Omission(subject.candidate.name, reason, target.format.name, target.quantity)

    def refusal_of(sort: str) -> str | None:
        outcome = pool.run(Refusal(subject, sort))
        if isinstance(outcome, Death):  # a lost device is how a GPU raises
            return outcome.cause if outcome.cause == DEVICE_LOST else None
        return outcome

    if refusal := refusal_of("moderate"):
        return omit(refusal)
    skipped = []
    takes_soft = convention.label_type in ("float", "dataset")
    if not takes_soft:
        skipped.append(f"soft labels: it takes {convention.label_type} labels")
    elif target.function.labelled and (refusal := refusal_of("soft")):
        takes_soft = False
        skipped.append(f"soft labels: it raises {refusal}")
    tests_nan = subject.tests_nan
    if tests_nan and (refusal := refusal_of("nan")):
        tests_nan = False
        skipped.append(f"NaN inputs: it raises {refusal}")
    if convention.one_at_a_time and convention.library != "numpy":
        convention = dataclasses.replace(convention, vmap=pool.run(VmapAgrees(subject)) is True)
    subject = dataclasses.replace(
        subject, convention=convention, takes_soft=takes_soft, tests_nan=tests_nan
    )

    inspected = pool.run(Inspect(subject))
    traits = inspected if isinstance(inspected, Traits) else Traits("it failed on the probes")
    if optional and not traits.by_default:
        return omit(
            "its gradient method is not this function's; --quantity grad measures it anyway"
        )
    subject = dataclasses.replace(
        subject, target=dataclasses.replace(target, flushes=traits.flushes)
    )
    return Admitted(subject, traits, probed.remarks, tuple(skipped), probed.fingerprint)
