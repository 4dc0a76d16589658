"""Turns a worker's death into a finding with a witness, and a range of inputs to keep out of.

Each death costs a new process, and each hang a wait, but inputs that pass cost next to nothing. So
single inputs are tried outwards from zero until one is fatal, then inwards from the far end. Each
edge is then approached from outside in ever finer steps, and the range between is kept out of.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from lossprobe.inputs.scalars import hard_points
from lossprobe.measure.case import Case
from lossprobe.measure.rerun import Recall, Walk
from lossprobe.scoring.floats import from_ordinals, to_ordinals
from lossprobe.scoring.grid import cell_of, label_class
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Cell, CellKey, Point, Tally
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import WorkerFailure
from lossprobe_reports.model import NOT_ALONE

# The whole timeout has run out once already; one element that takes this long is its cause.
_SECONDS_A_POINT = 0.5
_STEPS = 2048  # at most 5 deaths cross a binade of float64
_MOST_RANGES = 3  # each sign, and NaN


def investigate(pool: Pool, task: Any, death: WorkerFailure, tally: Tally) -> Case:
    """Records what is found, and returns the subject with any new quarantine."""
    case: Case = task.case
    recalled = pool.run(Recall(case, task, death.call))
    suspects = [] if isinstance(recalled, WorkerFailure) else recalled
    if suspects and suspects[0].group is None and len(suspects) > 1:
        before = case
        ladder = [
            suspects[0]._replace(x=x)
            for x in hard_points(case.expected.format, case.domain).tolist()
        ]
        for _ in range(_MOST_RANGES):
            widened = _quarantine_one(pool, case, [*suspects, *ladder], tally)
            if widened is None:
                break
            case = widened
        if case is not before:
            return case
    found = _first_fatal(pool, case, suspects) if len(suspects) > 1 else (0, death)
    if suspects and found is not None:
        _record(tally, found[1], [suspects[found[0]]])
    else:
        cause = f"{death.cause}, {NOT_ALONE}"
        inside = float(np.clip(0.5, *case.domain))
        _record(
            tally,
            dataclasses.replace(death, cause=cause),
            suspects[:1] or [Point(inside, 0.0, math.nan, 0.0)],
        )
    return case


def _first_fatal(pool: Pool, case: Case, points: list[Point]) -> tuple[int, WorkerFailure] | None:
    hurried = dataclasses.replace(case, timeout=min(case.timeout, _SECONDS_A_POINT))
    outcome = pool.run(Walk(hurried, points)) if points else None
    return None if outcome is None else (max(outcome.call - 1, 0), outcome)


def _quarantine_one(pool: Pool, case: Case, points: list[Point], tally: Tally) -> Case | None:
    barred = case.off_limits(*(np.array([point[at] for point in points]) for at in (0, 1)))
    outwards = sorted(
        (point for point, out in zip(points, barred, strict=True) if not out),
        key=lambda point: (math.isnan(point.x), abs(point.x)),
    )
    found = _first_fatal(pool, case, outwards)
    if found is None:
        return None
    near, death = outwards[found[0]], found[1]
    if math.isnan(near.x):
        _record(tally, death, [near])
        return dataclasses.replace(case, quarantine=(*case.quarantine, (math.nan, math.nan)))

    sign = -1 if near.x < 0 else 1
    side = [each for each in outwards if sign * each.x > abs(near.x)]
    fatal = [near]
    if far := _first_fatal(pool, case, side[::-1]):
        inside = side[: len(side) - far[0]]
        simple = [each for each in inside if each.x.is_integer() and not near.x.is_integer()][:1]
        fatal += [inside[-1], *(simple if _first_fatal(pool, case, simple) else [])]

    low, high = min(fatal, key=lambda each: each.x), max(fatal, key=lambda each: each.x)
    passed = [each.x for each in outwards if sign * each.x >= 0]
    edges = [
        _edge(pool, case, low, max((x for x in passed if x < low.x), default=low.x)),
        _edge(pool, case, high, min((x for x in passed if x > high.x), default=high.x)),
    ]
    _record(tally, death, [*fatal, *edges])
    tally.add(
        CellKey(label_class(near.z), Kind.UNTESTED, cell_of(near.x)),
        Cell(0, edges[0], edges[1], near),
    )
    return dataclasses.replace(case, quarantine=(*case.quarantine, (edges[0].x, edges[1].x)))


def _edge(pool: Pool, case: Case, fatal: Point, passing: float) -> Point:
    """The fatal point next to a float that passes, between the two that are given."""
    format = case.expected.format
    safe, unsafe = to_ordinals([passing, fatal.x], format).tolist()
    while abs(unsafe - safe) > 1:
        count = min(abs(unsafe - safe), _STEPS)
        path = [safe + (unsafe - safe) * step // count for step in range(count + 1)]
        between = [fatal._replace(x=x) for x in from_ordinals(path[1:-1], format).tolist()]
        found = _first_fatal(pool, case, between)
        safe, unsafe = path[found[0] : found[0] + 2] if found else path[-2:]
    return fatal._replace(x=float(from_ordinals(unsafe, format)))


def _record(tally: Tally, death: WorkerFailure, points: list[Point]) -> None:
    points = [each._replace(detail=death.cause) for each in points]
    witness = min(points, key=lambda each: (not each.x.is_integer(), abs(each.x)))
    batched = witness.group is not None and witness.group.batch is not None
    place = CellKey(
        label_class(witness.z), Kind.HANG if death.hung else Kind.CRASH, cell_of(witness.x), batched
    )
    by_x = sorted(points, key=lambda each: each.x)
    tally.add(place, Cell(len({each.x for each in points}), by_x[0], by_x[-1], witness))
