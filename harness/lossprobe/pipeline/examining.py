"""What a candidate takes and gives in one dtype, on each of its paths."""

import dataclasses
import math
from dataclasses import dataclass

from lossprobe.candidates.catalog import HARD_LABELS_ONLY
from lossprobe.candidates.probing import Probed
from lossprobe.fixes.printing import Fix, Style, fix_for
from lossprobe.options import Settings
from lossprobe.pipeline.job import Job
from lossprobe.tasks import capacity
from lossprobe.tasks.admission import (
    FindGuard,
    Inspect,
    Refusal,
    Refused,
    Traits,
    VmapAgrees,
)
from lossprobe.tasks.rows import CLASS_COUNTS
from lossprobe.tasks.subject import Subject
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import DEVICE_LOST, Death
from lossprobe_reports.model import Omission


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


def examine_paths(pool: Pool, subject: Subject, probed: Probed, job: Job) -> Admitted | Omission:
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


def refusal_of(pool: Pool, subject: Subject, sort: str) -> Refused | None:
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
        refused = None if failing else refusal_of(pool, subject, sort)
        return refused.message if refused and refused.on_purpose else None

    derivative = target.quantity not in convention.returns
    failing = refusal_of(pool, subject, "derivative" if derivative else "dtype")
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
