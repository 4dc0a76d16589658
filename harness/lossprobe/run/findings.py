"""From a merged tally to findings and maxima, each recomputed in mpmath."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence

from lossprobe.catalog.functions import Function
from lossprobe.config.options import Settings
from lossprobe.diagnose.diagnosis import Diagnose
from lossprobe.errors import LossprobeError, SelfCheckError
from lossprobe.measure.case import Case, Labels
from lossprobe.run.capabilities import Prepared
from lossprobe.run.confirm import Confirmed, ConfirmPoints, ConfirmRegion
from lossprobe.run.replay import replay_command
from lossprobe.scoring.grid import LABEL_CLASSES, SOFT
from lossprobe.scoring.kinds import NO_LIMIT, SCORED, Kind
from lossprobe.scoring.regions import Region, regions_of
from lossprobe.scoring.tally import Cell, Point, Tally
from lossprobe.workers.pool import Outcome, Pool, Task
from lossprobe.workers.process import WorkerFailure
from lossprobe_reports.model import (
    NOT_ALONE,
    VERDICT_OF_KIND,
    VERDICTS,
    Diagnosis,
    Finding,
    Witness,
)

_DIAGNOSED = (*SCORED[1:], Kind.OVERFLOW, Kind.NAN)
_DIAGNOSED_NOTES = (*NO_LIMIT, Kind.FLUSH_TO_ZERO, Kind.CAPPED)  # when asked for by --at
_CONTENDERS = 3  # the oracle's own error can reorder the very top


def class_name(function: Function, label_class: int) -> str:
    if not function.labelled:
        return "none"
    return "soft" if label_class == SOFT else "hard" if function.rows else str(label_class)


def witness_of(case: Case, confirmed: Confirmed) -> Witness:
    point, group, function = confirmed.point, confirmed.point.group, case.expected.function
    inputs: list[str | list[str]] = [point.x.hex(), point.z.hex()]
    if group is not None:
        inputs = [[value.hex() for value in values] for values in (group.xs, group.zs)]
    length, position, stride = (1, 0, 1) if case.convention.looped else point.layout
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
    if isinstance(outcome, WorkerFailure):
        raise LossprobeError(f"a worker ended while recomputing a result ({outcome.cause})")
    return outcome


def confirm_maxima(pool: Pool, case: Case, tally: Tally) -> dict[int, Confirmed]:
    """A path's worst point in each label class. One that only mpmath fails is tallied."""
    contenders = []
    for label_class in range(LABEL_CLASSES):
        scored = [
            (place, entry.worst)
            for place, entry in tally.entries.items()
            if place.label_class == label_class
            and place.kind in SCORED
            and place.path == case.path
            and (math.isfinite(entry.worst.x) or entry.worst.group is not None)
            and not math.isnan(entry.worst.x)
            and math.isfinite(entry.worst.got)
        ]
        contenders += sorted(scored, key=lambda each: each[1].severity, reverse=True)[:_CONTENDERS]
    task = ConfirmPoints(case, tuple((place.kind, point) for place, point in contenders))
    maxima: dict[int, Confirmed] = {}
    for (place, point), confirmed in zip(contenders, _surely(pool, task), strict=True):
        if place.kind == Kind.OK and confirmed.kind != Kind.OK:
            tally.add(place._replace(kind=confirmed.kind), Cell(1, point, point, point))
        best = maxima.setdefault(place.label_class, confirmed)
        if confirmed.point.error > best.point.error:
            maxima[place.label_class] = confirmed
    return maxima


def confirm_findings(
    pool: Pool, paths: Sequence[Prepared], settings: Settings, labels: Labels, tally: Tally
) -> list[Finding]:
    """In the order of their harm."""
    simplifies = settings.at is None and settings.inputs is None
    tasks = [
        ConfirmRegion(paths[each.place.path].case, each, None in labels, simplifies)
        for each in regions_of(tally)
    ]
    findings, diagnosable = [], []
    for task, outcome in zip(tasks, where_possible(pool, tasks), strict=True):
        if isinstance(outcome, str):  # on the way to a simpler witness
            outcome = _surely(pool, dataclasses.replace(task, calls_candidate=False))
        worst, witness = outcome
        if worst.kind == Kind.OK:
            continue  # the oracle was in doubt, and mpmath passes even the worst of them
        path = paths[task.case.path]
        findings.append(_finding(path, settings, labels, task.region, worst, witness))
        if worst.kind in _DIAGNOSED or (settings.at and worst.kind in _DIAGNOSED_NOTES):
            diagnosable.append((findings[-1], Diagnose(path.case, witness.point)))
    diagnoses = where_possible(pool, [task for _, task in diagnosable])
    for (finding, _), diagnosis in zip(diagnosable, diagnoses, strict=True):
        if isinstance(diagnosis, str):
            diagnosis = Diagnosis(untraced=f"tracing failed ({diagnosis})")
        finding.diagnosis = diagnosis
    function = paths[0].case.expected.function
    return sorted(findings, key=lambda each: _rank(each, function))


def where_possible(pool: Pool, tasks: Sequence[Task[Outcome]]) -> list[Outcome | str]:
    """For work that adds detail: each outcome, or why there is none. The verdict stands anyway."""
    outcomes: list[Outcome | str] = []
    while len(outcomes) < len(tasks):
        try:
            with contextlib.closing(pool.map(tasks[len(outcomes) :])) as remaining:
                for each in remaining:
                    outcomes.append(each.cause if isinstance(each, WorkerFailure) else each)
        except SelfCheckError:
            raise
        except LossprobeError as error:
            outcomes.append(str(error))
    return outcomes


def _harshness(x: float, function: Function) -> float:
    """How far an input lies from the mildest: a logit of 0, or a probability of a half."""
    if math.isnan(x):
        return math.inf
    return -min(x, 1 - x) if function.of_probabilities else abs(x)


def _rank(finding: Finding, function: Function) -> tuple[object, ...]:
    """What sets the verdict, then the rest; each by verdict, then onset. Batches follow points."""
    return (
        not finding.sets_verdict,
        -VERDICTS.index(finding.verdict),
        finding.witness.batch is not None,
        _harshness(float.fromhex(finding.onset or "nan"), function),
        finding.label_class == "soft",
        list(VERDICT_OF_KIND).index(finding.kind),
    )


def _finding(
    path: Prepared,
    settings: Settings,
    labels: Labels,
    region: Region,
    worst: Confirmed,
    witness: Confirmed,
) -> Finding:
    case, function, label_class = path.case, path.case.expected.function, region.place[0]
    soft = [each for each in labels if each is None or 0 < each < 1]
    label = float(label_class) if label_class != SOFT else soft[0] if len(soft) == 1 else None
    onset: Point = min(region.points, key=lambda each: _harshness(each.x, function))
    shown, kind = witness_of(case, witness), worst.kind
    missing = case.lacks_gradient and kind in (Kind.EXCEPTION, Kind.WRONG_VALUE)
    # A call that fails only as a whole cannot be put down to an extreme input in it.
    unplaced = shown.detail.endswith(NOT_ALONE) and kind in (Kind.EXCEPTION, Kind.CRASH, Kind.HANG)
    return Finding(
        "no-gradient" if missing else kind.label,
        None if label is None or function.rows or not function.labelled else label.hex(),
        class_name(function, label_class),
        (region.entry.lowest.x.hex(), region.entry.highest.x.hex()),
        max(region.entry.points, 1),
        region.scattered,
        shown,
        witness_of(case, worst),
        replay_command(case, settings, kind, shown),
        reach="working" if unplaced or region.is_working(onset, case.working) else "extreme",
        onset=onset.x.hex(),
        path=case.convention.summary if case.path else "",
        recipe=path.traits.recipe if case.path else "",
    )
