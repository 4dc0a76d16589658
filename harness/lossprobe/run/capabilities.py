"""What a candidate takes and gives in one dtype, on each of its paths."""

import dataclasses
import math

from lossprobe.calling.infer import Probed
from lossprobe.catalog.candidates import HARD_LABELS_ONLY
from lossprobe.config.options import Settings
from lossprobe.errors import NotMeasured, WorkerFailure
from lossprobe.measure.case import Case, Prepared, Traits
from lossprobe.measure.row_search import CLASS_COUNTS
from lossprobe.run import capacity
from lossprobe.run.job import Job
from lossprobe.run.traits import FindGuard, Inspect, Refusal, Refused, VmapAgrees
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import DEVICE_LOST
from lossprobe.workers.quotas import GIGABYTES


def examine_paths(pool: Pool, case: Case, probed: Probed, job: Job) -> Prepared:
    """Raises `NotMeasured` if the first path cannot be."""
    settings = job.settings
    if not probed.answered:
        traits = Traits("f(x, labels) on 1-D arrays; it failed on every probe")
        return Prepared(case, traits, fingerprint=probed.fingerprint)
    if case.expected.function.of_probabilities and case.expected.function.catalogued:
        guarded = dataclasses.replace(case.expected, guard=pool.run_or(FindGuard(case), 0.0))
        case = dataclasses.replace(case, expected=guarded)
    first, others = _examine(pool, case, probed, job), list[Prepared]()
    skipped, untested = [*first.skipped], [*first.untested]
    for convention in probed.others:
        path = dataclasses.replace(case, convention=convention, path=len(others) + 1)
        try:
            others.append(_examine(pool, path, probed, job))
            skipped += [reason for reason in others[-1].skipped if reason.startswith("rows")]
        except NotMeasured as why:
            (untested if why.asked else skipped).append(f"{convention.summary}: {why}")
    return dataclasses.replace(
        first,
        remarks=(*probed.remarks, *(f"also called as {path.traits.called}" for path in others)),
        skipped=tuple(dict.fromkeys(skipped)),
        fingerprint=probed.fingerprint,
        untested=(*untested, *(() if settings.at else probed.untested)),
        others=tuple(others),
    )


def _may_get_widest_rows(case: Case, settings: Settings) -> bool:
    searched = not (settings.at or settings.inputs)
    enough = (settings.points or math.inf) >= CLASS_COUNTS[-1]
    return case.expected.function.rows and searched and enough and settings.hints.device == "cpu"


def _within_its_memory(pool: Pool, prepared: Prepared) -> Prepared:
    if not pool.run_or(capacity.LacksRoom(prepared.case), False):
        return prepared
    reason = f"rows of {CLASS_COUNTS[-1]:,} classes: one takes it over {GIGABYTES} GB"
    return dataclasses.replace(
        prepared,
        case=dataclasses.replace(prepared.case, takes_widest_rows=False),
        skipped=(*prepared.skipped, reason),
    )


def refusal_of(pool: Pool, case: Case, sort: str) -> Refused | None:
    """Whether it fails on a whole sort of input. A crash is left for the measurement to report."""
    try:
        return pool.run(Refusal(case, sort))
    except WorkerFailure as failure:  # a lost device is how a GPU raises
        return Refused(DEVICE_LOST, True) if str(failure) == DEVICE_LOST else None


def _examine(pool: Pool, case: Case, probed: Probed, job: Job) -> Prepared:
    """What one path takes, in a dtype that the first path does not refuse."""
    expected, convention, settings = case.expected, case.convention, job.settings

    def deliberate(sort: str) -> str | None:
        refused = None if failing else refusal_of(pool, case, sort)
        return refused.message if refused and refused.on_purpose else None

    derivative = expected.quantity not in convention.returns
    failing = refusal_of(pool, case, "derivative" if derivative else "dtype")
    if failing and failing.on_purpose:
        raise NotMeasured(
            failing.message, bool(settings.quantity if derivative else settings.dtype)
        )
    skipped, untested = list[str](), list[str]()
    soft_named = any(0 < label < 1 for label in settings.labels or ())
    no_soft = None
    if not convention.has_soft_labels:
        no_soft = f"it takes {convention.label_type} labels" if convention.labelled else None
    elif (case.candidate.name, expected.function.name) in HARD_LABELS_ONLY and not (
        soft_named or settings.at or settings.inputs or (job.pin and job.pin.soft)
    ):
        no_soft = "its documentation has labels of 0 and 1 alone"
    elif probed.soft == "hard":
        no_soft = "it takes each for a hard one"
    elif probed.soft == "another":
        no_soft = f"it matches {expected.function.name} on hard labels, but has another definition "
        no_soft += "on soft ones, which are judged by its own formula"
        soft_named = False
    elif refusal := deliberate("soft"):
        no_soft = f"it raises {refusal}"
    if no_soft:
        (untested if soft_named else skipped).append(f"soft labels: {no_soft}")
    tests_nan = case.tests_nan
    if tests_nan and (refusal := deliberate("nan")):
        tests_nan = False
        skipped.append(f"NaN inputs: it raises {refusal}")
    if convention.one_at_a_time and convention.library != "numpy":
        convention = dataclasses.replace(convention, vmap=pool.run_or(VmapAgrees(case), False))
    case = dataclasses.replace(
        case, convention=convention, takes_soft=not no_soft, tests_nan=tests_nan
    )
    traits = pool.run_or(Inspect(case), Traits("it failed on the probes"))
    case = dataclasses.replace(
        case,
        expected=dataclasses.replace(expected, flushes=traits.flushes),
        lacks_gradient=traits.lacks_gradient,
    )
    prepared = Prepared(
        case,
        traits,
        skipped=tuple(skipped),
        untested=tuple(untested),
        always_raises=bool(failing),
    )
    return _within_its_memory(pool, prepared) if _may_get_widest_rows(case, settings) else prepared
