"""Turns a crash or a hang into a finding with a witness, and a range of inputs to keep out of.

Each crash costs a new process, and each hang a wait, but inputs that pass cost next to nothing. So
single inputs are tried outwards from zero until one is fatal, then inwards from the far end. Each
edge is then approached from outside in ever finer steps, and the range between is kept out of.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lossprobe.catalog.signature import Interval
from lossprobe.errors import WorkerFailure
from lossprobe.inputs.scalars import hard_points
from lossprobe.measure.bracket import find_edge
from lossprobe.measure.case import Case
from lossprobe.measure.rerun import Recall, Walk
from lossprobe.scoring.grid import cell_of, label_class
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Cell, CellKey, Point, Tally
from lossprobe.workers.pool import Pool

# The whole timeout has run out once already; one element that takes this long is its cause.
_SECONDS_A_POINT = 0.5
_STEPS = 2047  # at most 5 crashes cross a binade of float64
_MOST_RANGES = 3  # each sign, and NaN


def investigate(pool: Pool, task: Any, failure: WorkerFailure, tally: Tally) -> Case:
    """Records what is found, and returns the case with any new quarantine."""
    case: Case = task.case
    suspects = pool.run_or(Recall(case, task, failure.call), list[Point]())
    if len(suspects) > 1 and suspects[0].example.is_scalar:
        before, hard = case, hard_points(case.expected.format, case.domain).tolist()
        points = [*suspects, *map(suspects[0].moved, hard)]
        for _ in range(_MOST_RANGES):
            if (interval := _fatal_interval(pool, case, points, tally)) is None:
                break
            case = replace(case, quarantine=(*case.quarantine, interval))
        if case is not before:
            return case
    found = _first_fatal(pool, case, suspects) if len(suspects) > 1 else (0, failure)
    if suspects and found is not None:
        _record(tally, found[1], [suspects[found[0]]])
    else:
        point = suspects[0] if suspects else case.points(case.plain_example(0.0))[0]
        _record(tally, failure, [point._replace(alone=False)])
    return case


def _first_fatal(pool: Pool, case: Case, points: list[Point]) -> tuple[int, WorkerFailure] | None:
    try:
        if points:
            pool.run(Walk(replace(case, timeout=min(case.timeout, _SECONDS_A_POINT)), points))
    except WorkerFailure as failure:
        return max(failure.call - 1, 0), failure
    return None


def _fatal_interval(pool: Pool, case: Case, points: list[Point], tally: Tally) -> Interval | None:
    barred = case.off_limits(*np.array([point[:2] for point in points]).T)
    outwards = sorted(
        (point for point, out in zip(points, barred, strict=True) if not out),
        key=lambda point: (math.isnan(point.position), abs(point.position)),
    )
    if (found := _first_fatal(pool, case, outwards)) is None:
        return None
    near, failure = outwards[found[0]], found[1]
    if math.isnan(near.position):
        _record(tally, failure, [near])
        return math.nan, math.nan
    sign, fatal = -1 if near.position < 0 else 1, [near]
    side = [point for point in outwards if sign * point.position > abs(near.position)]
    if far := _first_fatal(pool, case, side[::-1]):
        inside = side[: len(side) - far[0]]
        whole = [point for point in inside if point.position.is_integer()][:1]
        simpler = not near.position.is_integer() and _first_fatal(pool, case, whole)
        fatal += [inside[-1], *(whole if simpler else [])]
    low, *_, high = sorted(fatal * 2, key=lambda point: point.position)
    passed = [point.position for point in outwards if sign * point.position >= 0]
    below = max((x for x in passed if x < low.position), default=low.position)
    above = min((x for x in passed if x > high.position), default=high.position)
    first, last = _edge(pool, case, low, below), _edge(pool, case, high, above)
    _record(tally, failure, [*fatal, first, last])
    key = CellKey(label_class(near.label), Kind.UNTESTED, cell_of(near.position))
    tally.add(key, Cell(0, first, last, near))
    return first.position, last.position


def _edge(pool: Pool, case: Case, fatal: Point, passing: float) -> Point:
    def count_passing(xs: list[float]) -> int:
        found = _first_fatal(pool, case, list(map(fatal.moved, xs)))
        return found[0] if found else len(xs)

    format = case.expected.format
    return fatal.moved(find_edge(passing, fatal.position, format, _STEPS, count_passing))


def _record(tally: Tally, failure: WorkerFailure, points: list[Point]) -> None:
    points = sorted((point._replace(detail=str(failure)) for point in points), key=lambda p: p[0])
    witness = min(points, key=lambda point: (not point.position.is_integer(), abs(point.position)))
    kind, count = Kind.HANG if failure.hung else Kind.CRASH, len({point[0] for point in points})
    key = CellKey(label_class(witness.label), kind, cell_of(witness.position), witness.batched)
    tally.add(key, Cell(count, points[0], points[-1], witness))
