"""Reduces a failing point to a simple one.

Hypothesis has no public way to start from a known example, and would spend most of its time looking
for a failure that we already have.
"""

import bisect
import math
from collections.abc import Callable, Iterable

import numpy as np

from lossprobe.measure.evaluator import Evaluator
from lossprobe.scoring.example import Example
from lossprobe.scoring.floats import snap
from lossprobe.scoring.tally import Point

Fails = Callable[[Point], bool]

_SIMPLE_LABELS = (0.5, 0.25, 0.75, 0.1, 0.9, 0.99, 0.01, 0.999, 0.001, 0.9999, 0.999999)
_SIMPLE_SIZES = (1.0, 0.5, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 1024.0)
_SHORT_ROW = 8
_LARGEST_WHOLE = 2.0**40  # beyond it, one digit and an exponent is the simpler form


def simplify(evaluator: Evaluator, point: Point, fails: Fails, any_soft_label: bool) -> Point:
    """`fails` must hold for `point`, and holds for the result."""
    if point.example.is_scalar:
        return _simplify_scalars(evaluator, point, fails, any_soft_label)
    if not point.batched:
        return _simplify_row(evaluator, point, fails)
    # A gradient's batch is short already.
    return _simplify_batch(evaluator, point.example, fails) if point.element is None else point


def row_length(point: Point) -> int:
    """1 for what is no single row."""
    return 1 if point.batched else len(point.example.values[0])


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


def _simplify_scalars(evaluator: Evaluator, point: Point, fails: Fails, any_label: bool) -> Point:
    def with_simpler_label(start: Point) -> Point:
        labels = snap(_SIMPLE_LABELS, evaluator.expected.format).tolist()
        options = (
            start._replace(label=z, example=start.example.replaced(1, [z]))
            for z in labels
            if 0 < z < 1
        )
        return next(filter(fails, options), start) if any_label and 0 < start.label < 1 else start

    point = with_simpler_label(point)
    x = _shrink(evaluator, point.position, lambda x: fails(point.moved(x)))
    return with_simpler_label(point.moved(x))


def _simplify_batch(evaluator: Evaluator, batch: Example, fails: Fails) -> Point:
    def repeated(items: list[Example], size: int) -> Point:
        return evaluator.case.point(Example.batch_of(items, size))

    items, size = batch.items(), batch.batch or 1
    shorter = [[item] for item in items] + [[items[0], item] for item in items[1:]]
    items = next((pattern for pattern in shorter if fails(repeated(pattern, size))), items)
    if not evaluator.caller.adapter.compiles:  # each size would be compiled
        size = _least(len(items), size, lambda size: fails(repeated(items, size)))
    return repeated(items, size)


def _simplify_row(evaluator: Evaluator, point: Point, fails: Fails) -> Point:
    case, (xs, zs), element = evaluator.case, point.example.values, point.element
    if case.expected.function.of_probabilities:  # any change would break the probabilities' sum
        return point

    def with_others(count: int) -> Point:
        kept = sorted(needed + others[:count])
        example = Example.of([xs[at] for at in kept], [zs[at] for at in kept])
        return case.point(example, None if element is None else kept.index(element))

    def with_logits(logits: Iterable[float]) -> Point:
        return case.point(short.example.replaced(0, logits), short.element)

    needed = [at for at, z in enumerate(zs) if z or at == element or math.isnan(xs[at])]
    others = sorted(set(range(len(xs))) - set(needed), key=lambda at: -xs[at])
    fewest = max(2 - len(needed), 0)
    if evaluator.caller.adapter.compiles:
        short = with_others(fewest if fails(with_others(fewest)) else len(others))
    else:
        short = with_others(_least(fewest, len(others), lambda count: fails(with_others(count))))
    row = list(short.example.values[0])
    if len(row) > _SHORT_ROW:
        return short
    shifted = snap(np.array(row) - row[-1], case.expected.format).tolist()
    row = shifted if math.isfinite(row[-1]) and fails(with_logits(shifted)) else row
    for at in range(len(row)):

        def holds(x: float, at: int = at) -> bool:
            return fails(with_logits([*row[:at], x, *row[at + 1 :]]))

        row[at] = _shrink(evaluator, row[at], holds)
    return with_logits(row)
