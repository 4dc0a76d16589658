"""From a job to its subjects: how to call the candidate, in which dtypes, for which quantities."""

import dataclasses
import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.candidates.calling import PATIENCE_SECONDS
from lossprobe.candidates.catalog import HARD_LABELS_ONLY, is_built_in, is_ours
from lossprobe.candidates.probing import Probe, Probed
from lossprobe.errors import LossprobeError
from lossprobe.fixes.printing import Fix, Style, fix_for
from lossprobe.functions import DEFAULT_FUNCTION, FUNCTIONS, Function, Interval, taking
from lossprobe.options import DTYPES, Settings
from lossprobe.parsing import suggestion
from lossprobe.pipeline.job import Job
from lossprobe.scoring.floats import snap
from lossprobe.scoring.target import Target
from lossprobe.tasks import capacity
from lossprobe.tasks.admission import (
    DescribeReference,
    FindGuard,
    Inspect,
    Refusal,
    Refused,
    Traits,
    VmapAgrees,
    WarmUp,
)
from lossprobe.tasks.rows import CLASS_COUNTS
from lossprobe.tasks.subject import WORKING, Subject
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import DEVICE_LOST, Death
from lossprobe_references.formats import FORMATS, Format
from lossprobe_reports.model import Omission

_MOST_FATAL_PROBES = 2


@dataclass(frozen=True)
class Admitted:
    subject: Subject
    traits: Traits
    remarks: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    fingerprint: str = ""
    untested: tuple[str, ...] = ()
    """What was asked for, and cannot be judged."""
    others: tuple["Admitted", ...] = ()
    """The other paths, in the order of their numbers."""
    always_raises: bool = False

    @property
    def paths(self) -> tuple["Admitted", ...]:
        return self, *self.others

    def omission(self, reason: str, undecided: bool = True) -> Omission:
        target, name = self.subject.target, self.subject.candidate.name
        return Omission(name, reason, target.format.name, target.quantity, undecided)

    def fix(self) -> Fix | None:
        """None where no form takes the candidate's labels, or means the same by them."""
        subject, target = self.subject, self.subject.target
        convention, hints = subject.convention, subject.candidate.hints
        labels = {each.subject.convention.label_type for each in self.paths}
        if not target.function.compiled or "dataset" in labels or self.untested:
            return None
        scale = -target.scale if convention.negated != hints.log_likelihood else target.scale
        style = Style(convention.labels_first, frozenset(labels), scale)
        return fix_for(target.function, target.params, self.traits.library, style)


def admit(
    pool: Pool, job: Job, default_dtypes: tuple[str, ...] | None, fingerprinted: bool = False
) -> Iterator[Admitted | Omission]:
    """Only a default may shrink: an omission of what the settings name is `undecided`."""
    settings, name = job.settings, job.candidate.name
    function = _named_function(pool, job)
    probed = _probe(pool, job, function, fingerprinted)
    check_params(probed.function, settings)
    returned = probed.convention.measured
    optional = ["grad"] * ("value" in returned and probed.has_gradient and not is_built_in(name))
    for dtype in settings.dtype or default_dtypes or DTYPES:
        if not settings.dtype and probed.own_format not in (None, dtype):
            yield Omission(name, f"it computes in {probed.own_format}, on Python floats", dtype)
            continue
        domain = _domain(probed.function, settings, FORMATS[dtype])
        if domain is None:
            reason = "no input of the function lies within --logits"
            yield Omission(name, reason, dtype, undecided=bool(settings.dtype))
            continue
        target = Target(
            probed.function,
            probed.params,
            returned[0],
            FORMATS[dtype],
            settings.max_ulp,
            scale=probed.scale,
        )
        plainest = Subject(
            job.candidate,
            function,
            probed.convention,
            target,
            settings.timeout,
            domain,
            working=_working(probed.function, settings),
            dtype_named=bool(settings.dtype or settings.at),
            declared=probed.declared,
            batched=probed.batched,
        )
        refused = _refusal(pool, plainest, "dtype") if probed.answered else None
        if refused and refused.on_purpose:
            yield Omission(name, refused.message, dtype, undecided=bool(settings.dtype))
            continue
        for quantity in dict.fromkeys(settings.quantity or (*returned, *optional)):
            if quantity not in probed.function.quantities:
                reason = f"{probed.function.name} has no {quantity}"
                yield Omission(name, reason, dtype, quantity, undecided=True)
                continue
            asked = dataclasses.replace(target, quantity=quantity)
            tests_nan = not settings.logits and not _nan_stays_local(asked)
            subject = dataclasses.replace(plainest, target=asked, tests_nan=tests_nan)
            yield _admit_paths(pool, subject, probed, job)


def _working(function: Function, settings: Settings) -> float:
    if settings.logits or settings.at or settings.inputs:
        return math.inf
    return max([WORKING, *(abs(each) for each in function.domain if math.isfinite(each))])


def _admit_paths(pool: Pool, subject: Subject, probed: Probed, job: Job) -> Admitted | Omission:
    settings = job.settings
    if not probed.answered:
        traits = Traits("f(x, labels) on 1-D arrays; it failed on every probe")
        return Admitted(subject, traits, fingerprint=probed.fingerprint)
    if subject.target.function.of_probabilities and subject.target.function.compiled:
        guard = pool.run(FindGuard(subject))
        guarded = dataclasses.replace(
            subject.target, guard=0 if isinstance(guard, Death) else guard
        )
        subject = dataclasses.replace(subject, target=guarded)
    first = _examine(pool, subject, probed, job)
    if isinstance(first, Omission):
        return first
    others: list[Admitted] = []
    skipped, untested = [*first.skipped], [*first.untested]
    for convention in probed.others:
        path = dataclasses.replace(subject, convention=convention, path=len(others) + 1)
        other = _examine(pool, path, probed, job)
        if isinstance(other, Admitted):
            others.append(other)
            skipped += [each for each in other.skipped if each.startswith("rows")]
        else:
            (untested if other.undecided else skipped).append(
                f"{convention.summary}: {other.reason}"
            )
    return dataclasses.replace(
        first,
        remarks=(*probed.remarks, *(f"also called as {each.traits.called}" for each in others)),
        skipped=tuple(dict.fromkeys(skipped)),
        fingerprint=probed.fingerprint,
        untested=(*untested, *(() if settings.at else probed.untested)),
        others=tuple(others),
    )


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
        fitting = taking(dict(job.settings.param)) or DEFAULT_FUNCTION
        return fitting if is_ours(job.candidate.name) else None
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
        outcome, *_ = pool.map(WarmUp(task, probes=not at) for at in range(pool.size))
        if isinstance(outcome, Probed):
            return outcome
        assert isinstance(outcome, Death)
        ending = outcome.cause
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
    plain = task.plain_call()
    if plain is None:
        raise LossprobeError(
            f"{job.candidate.name} could not be called: its process ended on the first probes "
            f"({ending}). If it should take them, name its --function"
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


def _refusal(pool: Pool, subject: Subject, sort: str) -> Refused | None:
    """A death here decides nothing: the measurement will meet it again, and report it."""
    outcome = pool.run(Refusal(subject, sort))
    if isinstance(outcome, Death):  # a lost device is how a GPU raises
        return Refused(outcome.cause, True) if outcome.cause == DEVICE_LOST else None
    return outcome


def _examine(pool: Pool, subject: Subject, probed: Probed, job: Job) -> Admitted | Omission:
    """What one path takes, in a dtype that the first path does not refuse."""
    target, convention, settings = subject.target, subject.convention, job.settings

    def omit(reason: str, undecided: bool) -> Omission:
        name = subject.candidate.name
        return Omission(name, reason, target.format.name, target.quantity, undecided)

    def deliberate(sort: str) -> str | None:
        refused = None if failing else _refusal(pool, subject, sort)
        return refused.message if refused and refused.on_purpose else None

    derivative = target.quantity not in convention.returns
    failing = _refusal(pool, subject, "derivative" if derivative else "dtype")
    if failing and failing.on_purpose:
        return omit(failing.message, bool(settings.quantity if derivative else settings.dtype))
    skipped, untested = list[str](), list[str]()
    soft_named = any(0 < each < 1 for each in settings.labels or ())
    no_soft = None
    if not convention.has_soft_labels:
        no_soft = f"it takes {convention.label_type} labels" if convention.labelled else None
    elif (subject.candidate.name, target.function.name) in HARD_LABELS_ONLY and not (
        soft_named or settings.at or settings.inputs or (job.pin and job.pin.soft)
    ):
        no_soft = "its documentation has labels of 0 and 1 alone"
    elif probed.soft == "hard":
        no_soft = "it takes each for a hard one"
    elif probed.soft == "another":
        no_soft = f"it matches {target.function.name} on hard labels, but has another definition "
        no_soft += "on soft ones; pass --labels 0,1"
        soft_named |= not (settings.labels or settings.at or settings.inputs)
    elif refusal := deliberate("soft"):
        no_soft = f"it raises {refusal}"
    if no_soft:
        (untested if soft_named else skipped).append(f"soft labels: {no_soft}")
    tests_nan = subject.tests_nan
    if tests_nan and (refusal := deliberate("nan")):
        tests_nan = False
        skipped.append(f"NaN inputs: it raises {refusal}")
    if convention.one_at_a_time and convention.library != "numpy":
        convention = dataclasses.replace(convention, vmap=pool.run(VmapAgrees(subject)) is True)
    subject = dataclasses.replace(
        subject, convention=convention, takes_soft=not no_soft, tests_nan=tests_nan
    )
    inspected = pool.run(Inspect(subject))
    traits = inspected if isinstance(inspected, Traits) else Traits("it failed on the probes")
    if traits.other_gradient and not job.pin:
        return omit(f"not judged, because {traits.other_gradient}; pass --quantity value", True)
    subject = dataclasses.replace(
        subject,
        target=dataclasses.replace(target, flushes=traits.flushes),
        lacks_gradient=traits.lacks_gradient,
    )
    admitted = Admitted(
        subject,
        traits,
        skipped=tuple(skipped),
        untested=tuple(untested),
        always_raises=bool(failing),
    )
    return (
        _within_its_memory(pool, admitted) if _may_get_widest_rows(subject, settings) else admitted
    )
