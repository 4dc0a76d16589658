"""From a merged tally to findings and maxima, each recomputed in mpmath."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lossprobe.catalog.functions import Function
from lossprobe.catalog.signature import predictions
from lossprobe.config.options import Settings
from lossprobe.diagnose.diagnosis import Diagnose, diagnose
from lossprobe.measure.case import Case, Prepared
from lossprobe.measure.own.search import MOST_SMALL_ENTRIES
from lossprobe.run.confirm import Confirmed, ConfirmPoints, ConfirmRegion
from lossprobe.run.replay import replay_command
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.grid import LABEL_CLASSES, SOFT
from lossprobe.scoring.kinds import NO_LIMIT, SCORED, UNMEASURED, Kind
from lossprobe.scoring.rating import MATERIAL
from lossprobe.scoring.regions import Region, regions_of
from lossprobe.scoring.tally import Cell, Layout, Point, Tally
from lossprobe.workers.pool import Pool
from lossprobe_reports import numbers
from lossprobe_reports.model import (
    NOT_ALONE,
    VERDICT_OF_KIND,
    VERDICTS,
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
    point, example = confirmed.point, confirmed.point.example
    function = case.expected.function
    entries = [[value.hex() for value in values] for values in example.values]
    entries = [*map(numbers.condensed, entries)] if function.whole else entries
    leading = [] if example.batch is None else [example.batch]
    shapes = zip(case.expected.function.signature, example.shapes, strict=True)
    length, position, stride = Layout() if case.convention.looped else point.layout
    return Witness(
        [texts[0] if example.is_scalar else texts for texts in entries],
        point.got.hex(),
        confirmed.exact,
        point.error,
        (length, position, stride),
        point.element,
        example.batch,
        ", ".join(filter(None, [point.detail, NOT_ALONE * (not point.alone)])),
        confirmed.ulp.hex(),
        example.shapes[0][0] if leading and example.shapes[0] else None,
        {argument.name: [*leading, *shape] for argument, shape in shapes},
        point.alone,
        _entry_name(function, point)
        if function.whole and case.expected.quantity != "value"
        else "",
        function.whole,
    )


def _entry_name(function: Function, point: Point) -> str:
    element = point.element or 0
    for at in predictions(function.signature):
        shape = point.example.shapes[at]
        if element < math.prod(shape):
            index = ",".join(map(str, np.unravel_index(element, shape)))
            return function.signature[at].name + f"[{index}]" * bool(shape)
        element -= math.prod(shape)
    return ""


def confirm_maxima(pool: Pool, case: Case, tally: Tally) -> dict[int, Confirmed]:
    """A path's worst point in each label class. One that only mpmath fails is tallied."""
    contenders = []
    for label_class in range(LABEL_CLASSES):
        scored = [
            (key, cell.worst)
            for key, cell in tally.cells.items()
            if key.label_class == label_class
            and key.kind in SCORED
            and key.path == case.path
            and (math.isfinite(cell.worst.position) or not cell.worst.example.is_scalar)
            and not math.isnan(cell.worst.position)
            and math.isfinite(cell.worst.got)
            and (
                cell.worst.example.size <= MOST_SMALL_ENTRIES
                or case.given
                or not case.expected.function.whole
            )
        ]
        contenders += sorted(scored, key=lambda pair: pair[1].severity, reverse=True)[:_CONTENDERS]
    task = ConfirmPoints(case, tuple((key.kind, point) for key, point in contenders))
    maxima: dict[int, Confirmed] = {}
    for (key, point), confirmed in zip(contenders, pool.run(task), strict=True):
        if key.kind == Kind.OK and confirmed.kind not in (Kind.OK, *UNMEASURED):
            tally.add(key._replace(kind=confirmed.kind), Cell(1, point, point, point))
        best = maxima.setdefault(key.label_class, confirmed)
        if confirmed.point.error > best.point.error:
            maxima[key.label_class] = confirmed
    return maxima


def confirm_findings(
    pool: Pool, paths: Sequence[Prepared], settings: Settings, labels: Labels, tally: Tally
) -> list[Finding]:
    """In the order of their harm."""
    simplifies = settings.at is None and settings.inputs is None
    tasks = [
        ConfirmRegion(paths[region.key.path].case, region, None in labels, simplifies)
        for region in regions_of(tally)
    ]
    findings, diagnosable = [], []
    # A worker may crash on the way to a simpler witness.
    outcomes = pool.map_or(tasks, lambda task, _: pool.run(replace(task, calls_candidate=False)))
    pairs = [*zip(tasks, outcomes, strict=True)]
    in_working_range = {worst.kind for task, (worst, _) in pairs if not task.region.key.extreme}
    for task, (worst, witness) in pairs:
        if worst.kind in UNMEASURED:  # so that the doubt counts against a pass
            doubt = task.region.merged.worst._replace(error=float(task.region.kind in MATERIAL))
            tally.add(task.region.key._replace(kind=worst.kind), Cell(1, doubt, doubt, doubt))
        if worst.kind in (Kind.OK, *UNMEASURED):
            continue  # the oracle was in doubt, and mpmath passes even the worst of them
        if witness.working and worst.kind in in_working_range:
            continue  # the same fault, met further out
        path = paths[task.case.path]
        findings.append(_finding(path, settings, labels, task.region, worst, witness))
        if worst.kind in _DIAGNOSED or (settings.at and worst.kind in _DIAGNOSED_NOTES):
            diagnosable.append((findings[-1], Diagnose(path.case, witness.point)))
    diagnoses = diagnose(pool, [task for _, task in diagnosable])
    for (finding, _), diagnosis in zip(diagnosable, diagnoses, strict=True):
        finding.diagnosis = diagnosis
    function = paths[0].case.expected.function
    return sorted(findings, key=lambda finding: _rank(finding, function))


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
    case, function, label_class = path.case, path.case.expected.function, region.key[0]
    soft = [label for label in labels if label is None or 0 < label < 1]
    label = float(label_class) if label_class != SOFT else soft[0] if len(soft) == 1 else None
    points = [*region.points, *[witness.point] * function.whole]  # a simpler one may lie outside
    onset: Point = min(points, key=lambda point: _harshness(point.position, function))
    lowest = onset if function.whole else region.merged.lowest
    highest = max(
        [region.merged.highest, *points[len(region.points) :]], key=lambda point: point.position
    )
    shown, kind = witness_of(case, witness), worst.kind
    missing = case.lacks_gradient and kind in (Kind.EXCEPTION, Kind.WRONG_VALUE)
    # A call that fails only as a whole cannot be put down to an extreme input in it.
    unplaced = not shown.alone and kind in (Kind.EXCEPTION, Kind.CRASH, Kind.HANG)
    working = region.is_working(onset, case.working) and (case.given or kind != Kind.UNDEFINED)
    return Finding(
        "no-gradient" if missing else kind.label,
        None if label is None or function.rows or not function.labelled else label.hex(),
        class_name(function, label_class),
        (lowest.position.hex(), highest.position.hex()),
        max(region.merged.points, 1),
        region.scattered,
        shown,
        witness_of(case, worst),
        replay_command(case, settings, kind, shown),
        reach="working" if unplaced or working or witness.working else "extreme",
        onset=onset.position.hex(),
        path=case.convention.summary if case.path else "",
        recipe=path.traits.recipe if case.path else "",
    )
