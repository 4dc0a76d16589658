"""Reduces a failing point to a simple one.

Hypothesis has no public way to start from a known example, and would spend most of its time looking
for a failure that we already have.
"""

import bisect
import math
from collections.abc import Callable

import numpy as np

from lossprobe.measure.batches import batch_point
from lossprobe.measure.evaluator import Evaluator
from lossprobe.measure.row_search import row_point
from lossprobe.scoring.floats import snap
from lossprobe.scoring.tally import Group, Point

Fails = Callable[[Point], bool]

_SIMPLE_LABELS = (0.5, 0.25, 0.75, 0.1, 0.9, 0.99, 0.01, 0.999, 0.001, 0.9999, 0.999999)
_SIMPLE_SIZES = (1.0, 0.5, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 1024.0)
_SHORT_ROW = 8
_LARGEST_WHOLE = 2.0**40  # beyond it, one digit and an exponent is the simpler form


def simplify(evaluator: Evaluator, point: Point, fails: Fails, any_soft_label: bool) -> Point:
    """`fails` must hold for `point`, and holds for the result."""
    if point.group is None:
        return _simplify_pair(evaluator, point, fails, any_soft_label)
    if point.group.batch is None:
        return _simplify_row(evaluator, point, point.group, fails)
    if point.group.element is not None:  # a gradient's batch is short already
        return point
    return _simplify_batch(evaluator, point.group, point.group.batch, fails)


def classes_of(point: Point) -> int:
    """1 for what is no single row."""
    group = point.group
    return len(group.xs) if group is not None and group.batch is None else 1


def _shrink(evaluator: Evaluator, value: float, fails: Callable[[float], bool]) -> float:
    """A simpler float of the tested format, with the same sign."""
    if not math.isfinite(value):
        return value
    format, sign = evaluator.expected.format, math.copysign(1, value)

    def holds(size: float) -> bool:
        exact = math.isfinite(size) and snap(size, format) == size
        return bool(exact and fails(sign * size))

    decimals = (float(snap(float(f"{abs(value):.{digits}g}"), format)) for digits in (1, 2, 3, 4))
    wholes = snap([math.floor(abs(value)) * 1.0, math.ceil(abs(value)) * 1.0], format).tolist()
    size = next(
        filter(holds, (0.0, *_SIMPLE_SIZES, *wholes * (abs(value) < 2**10), *decimals)), abs(value)
    )
    if size.is_integer() and 1 < size <= _LARGEST_WHOLE:
        size = float(snap(_least(1, int(size), lambda n: holds(float(snap(n, format)))), format))
    return sign * size


def _least(lowest: int, start: int, holds: Callable[[int], bool]) -> int:
    """A number that holds, as `start` does, just above one that does not."""
    if lowest >= start or holds(lowest):
        return min(lowest, start)
    return lowest + bisect.bisect_left(range(lowest, start), True, lo=1, key=holds)


def _simplify_pair(evaluator: Evaluator, point: Point, fails: Fails, any_soft_label: bool) -> Point:
    def with_simpler_label(start: Point) -> Point:
        labels = snap(_SIMPLE_LABELS, evaluator.expected.format).tolist()
        options = (start._replace(z=z) for z in labels if 0 < z < 1)
        return next(filter(fails, options), start) if any_soft_label and 0 < start.z < 1 else start

    point = with_simpler_label(point)
    x = _shrink(evaluator, point.x, lambda x: fails(point._replace(x=x)))
    return with_simpler_label(point._replace(x=x))


def _simplify_batch(evaluator: Evaluator, group: Group, size: int, fails: Fails) -> Point:
    items = group.items(evaluator.expected.function.batch_width)
    shorter = [[item] for item in items] + [[items[0], item] for item in items[1:]]
    items = next((each for each in shorter if fails(batch_point(each, size))), items)
    if not evaluator.caller.adapter.compiles:  # each size would be compiled
        size = _least(len(items), size, lambda n: fails(batch_point(items, n)))
    return batch_point(items, size)


def _simplify_row(evaluator: Evaluator, point: Point, group: Group, fails: Fails) -> Point:
    def placed(row: Group) -> Point:
        return row_point(row, evaluator.expected.function)

    def with_others(count: int) -> Group:
        kept = sorted(needed + others[:count])
        element = None if group.element is None else kept.index(group.element)
        return Group(
            tuple(group.xs[at] for at in kept), tuple(group.zs[at] for at in kept), element
        )

    if (
        evaluator.expected.function.of_probabilities
    ):  # any change would break the probabilities' sum
        return point
    needed = [
        at for at, z in enumerate(group.zs) if z or at == group.element or math.isnan(group.xs[at])
    ]
    others = sorted(set(range(len(group.xs))) - set(needed), key=lambda at: -group.xs[at])
    fewest = max(2 - len(needed), 0)
    if evaluator.caller.adapter.compiles:
        count = fewest if fails(placed(with_others(fewest))) else len(others)
    else:
        count = _least(fewest, len(others), lambda n: fails(placed(with_others(n))))
    row = with_others(count)
    if len(row.xs) > _SHORT_ROW:
        return placed(row)
    shifted = row._replace(
        xs=tuple(snap(np.array(row.xs) - row.xs[-1], evaluator.expected.format).tolist())
    )
    row = shifted if math.isfinite(row.xs[-1]) and fails(placed(shifted)) else row
    for at in range(len(row.xs)):

        def changed(x: float, row: Group = row, at: int = at) -> Group:
            return row._replace(xs=(*row.xs[:at], x, *row.xs[at + 1 :]))

        row = changed(_shrink(evaluator, row.xs[at], lambda x: fails(placed(changed(x)))))
    return placed(row)
