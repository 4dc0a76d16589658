"""From a merged tally to findings and maxima, each recomputed in mpmath."""

import dataclasses
import math

from lossprobe.errors import LossprobeError
from lossprobe.functions import Function
from lossprobe.options import Settings
from lossprobe.pipeline.replays import replay_command
from lossprobe.scoring.cells import LABEL_CLASSES, SOFT
from lossprobe.scoring.kinds import SCORED, Kind
from lossprobe.scoring.regions import regions_of
from lossprobe.scoring.tally import Tally
from lossprobe.tasks.confirming import Confirmed, ConfirmPoints, ConfirmRegion
from lossprobe.tasks.explaining import Diagnose
from lossprobe.tasks.subject import Labels, Subject
from lossprobe.workers.pool import Outcome, Pool, Task
from lossprobe.workers.process import Death
from lossprobe_reports.model import VERDICT_OF_KIND, Finding, Witness

_DIAGNOSED = (*SCORED[1:], Kind.OVERFLOW, Kind.NAN)
_DIAGNOSED_NOTES = (Kind.FLUSH_TO_ZERO, Kind.INFINITE_INPUT)  # when asked for by --at
_CONTENDERS = 3  # the oracle's own error can reorder the very top


def class_name(function: Function, label_class: int) -> str:
    if not function.labelled:
        return "none"
    return "soft" if label_class == SOFT else "hard" if function.rows else str(label_class)


def witness_of(subject: Subject, confirmed: Confirmed) -> Witness:
    point, group, function = confirmed.point, confirmed.point.group, subject.target.function
    inputs: list[str | list[str]] = [point.x.hex(), point.z.hex()]
    if group is not None:
        inputs = [[value.hex() for value in values] for values in (group.xs, group.zs)]
    length, position, stride = (1, 0, 1) if subject.convention.looped else point.layout
    return Witness(
        inputs[: 1 + function.labelled],
        point.got.hex(),
        confirmed.exact,
        point.error,
        (length, position, stride),
        element=group.element if group else None,
        batch=group.batch if group else None,
        detail=point.detail,
        ulp_size=confirmed.ulp.hex(),
        classes=function.batch_width if function.rows and group and group.batch else None,
    )


def _surely(pool: Pool, task: Task[Outcome]) -> Outcome:
    outcome = pool.run(task)
    if isinstance(outcome, Death):
        raise LossprobeError(f"a worker ended while recomputing a result ({outcome.cause})")
    return outcome


def confirm_maxima(pool: Pool, subject: Subject, tally: Tally) -> dict[int, Confirmed]:
    """Each label class's worst point. One that mpmath fails and the oracle passed is tallied."""
    contenders = []
    for label_class in range(LABEL_CLASSES):
        scored = [
            (place, entry.worst)
            for place, entry in tally.entries.items()
            if place.label_class == label_class
            and place.kind in SCORED
            and math.isfinite(entry.worst.x)
            and math.isfinite(entry.worst.got)
        ]
        contenders += sorted(scored, key=lambda each: each[1].severity, reverse=True)[:_CONTENDERS]
    task = ConfirmPoints(subject, tuple((place.kind, point) for place, point in contenders))
    maxima: dict[int, Confirmed] = {}
    for (place, point), confirmed in zip(contenders, _surely(pool, task), strict=True):
        if place.kind == Kind.OK and confirmed.kind != Kind.OK:
            tally.record(confirmed.kind, point)
        best = maxima.setdefault(place.label_class, confirmed)
        if confirmed.point.error > best.point.error:
            maxima[place.label_class] = confirmed
    return maxima


def confirm_findings(
    pool: Pool, subject: Subject, settings: Settings, labels: Labels, tally: Tally
) -> list[Finding]:
    function = subject.target.function
    simplifies = settings.at is None and settings.inputs is None
    tasks = [ConfirmRegion(subject, each, None in labels, simplifies) for each in regions_of(tally)]
    soft = [each for each in labels if each is None or 0 < each < 1]
    findings, diagnosable = [], []
    for task, outcome in zip(tasks, list(pool.map(tasks)), strict=True):
        if isinstance(outcome, Death):  # on the way to a simpler witness
            outcome = _surely(pool, dataclasses.replace(task, calls_candidate=False))
        (worst, witness), region = outcome, task.region
        if worst.kind == Kind.OK:
            continue  # the oracle was in doubt, and mpmath passes even the worst of them
        label = (
            (soft[0] if len(soft) == 1 else None)
            if region.label_class == SOFT
            else float(region.label_class)
        )
        shown = witness_of(subject, witness)
        findings.append(
            Finding(
                worst.kind.label,
                None if label is None or function.rows or not function.labelled else label.hex(),
                class_name(function, region.label_class),
                (region.entry.lowest.x.hex(), region.entry.highest.x.hex()),
                max(region.entry.points, 1),
                region.scattered,
                shown,
                witness_of(subject, worst),
                replay_command(subject, settings, worst.kind, shown),
            )
        )
        if worst.kind in _DIAGNOSED or (settings.at and worst.kind in _DIAGNOSED_NOTES):
            diagnosable.append((findings[-1], Diagnose(subject, witness.point)))
    diagnoses = pool.map(task for _, task in diagnosable)
    for (finding, _), diagnosis in zip(diagnosable, diagnoses, strict=True):
        finding.diagnosis = None if isinstance(diagnosis, Death) else diagnosis
    # Within a kind, hard labels and ordinary inputs first: those are what users meet.
    order = list(VERDICT_OF_KIND)
    return sorted(
        findings,
        key=lambda each: (
            order.index(each.kind),
            each.label_class == "soft",
            min(abs(float.fromhex(end)) for end in each.range) > 1024,
        ),
    )
