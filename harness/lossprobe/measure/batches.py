"""A mean or a sum over batches, against the exact total.

A batch is a short pattern repeated, so mpmath can total a million elements at once. Patterns use
only inputs that pass on their own, so that a finding here is the reduction's fault; if there are
none, inputs that only lose digits.
"""

import contextlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.inputs import scalars
from lossprobe.inputs.draw import draw_examples
from lossprobe.measure.case import Case, Labels
from lossprobe.measure.evaluator import LENGTHS, Evaluator
from lossprobe.measure.row_search import row_point
from lossprobe.scoring.floats import snap
from lossprobe.scoring.judge import judge, telltale
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Group, Point, Tally
from lossprobe.scoring.truth import exact_of_item

LARGEST_BATCH = 1 << 20
# Any float32 mean overflows on logits near the largest float, which tells a user nothing.
_LOGITS = (0, 0.5, 1, -1, -3, 3, 0.1, -0.7, 10, -10, 30, -30, 100, -100, 1000, -1000)
_PROBABILITIES = (0.5, 0.1, 0.9, 0.25, 0.7, 0.01, 0.99, 0.001)
# Rows far apart show a shift by the whole batch's maximum.
_LOGIT_ROWS: tuple[tuple[float, float], ...] = (
    *((0, 0), (-1, 1), (-3, 0.5), (-10, 10), (0, 30)),
    *((100, 101), (-103, -100), (992, 1000), (-1000, -992)),
)
_ROW_PROBABILITIES = (0.5, 0.25, 0.75, 0.125, 2**-7)  # 1 - p is exact in every format
_OWN_SHARE = 0.25  # of the budget, or the items' own errors could use it all
_EXAMPLES = 24
_GRADIENT_ITEMS = 4  # a batch adds only its divisor to a gradient, and any item shows that
_HARMLESS = (Kind.OK, Kind.CLIPPED, Kind.LOST_DIGITS)


@dataclass(frozen=True)
class Batches:
    case: Case
    labels: Labels
    largest: int
    seed: tuple[int, ...]
    points: int = 0

    def run(self) -> Tally:
        from hypothesis import strategies

        evaluator = Evaluator(self.case)
        passing = (
            self._passing_rows if evaluator.expected.function.rows else self._passing_points
        )(evaluator)
        own_share = evaluator.expected.budget * _OWN_SHARE
        pool = [item for item, error in passing if error <= own_share] or [*dict(passing)]
        if not pool:
            return evaluator.finish()
        if evaluator.expected.quantity != "value":
            spread = pool[:: -(-len(pool) // _GRADIENT_ITEMS)]
            for point in gradient_points(batch_point(spread, LENGTHS[1])):
                evaluator.measure_alone(point)
            return evaluator.finish()
        usual = (
            LENGTHS[1:] if evaluator.caller.adapter.compiles else (2, 31, 256, 1000, 4099, 1 << 16)
        )
        sizes = (*(size for size in usual if size < self.largest), self.largest)
        built = strategies.tuples(
            strategies.lists(strategies.sampled_from(pool), min_size=1, max_size=8),
            strategies.sampled_from(sizes),
        )
        hardest = max(pool, key=lambda item: abs(exact_of_item(evaluator.expected, item)))
        batches = [([item], size) for item in (pool[0], hardest) for size in sizes]
        batches += [(pool, sizes[-1]), *draw_examples(built, _EXAMPLES, self.seed)]
        if self.case.tests_nan:
            spoiled = pool[0]._replace(xs=(math.nan,) * len(pool[0].xs))
            batches.append(([pool[0], spoiled], sizes[0]))
        for pattern, size in batches:
            evaluator.measure_alone(batch_point(pattern[:size], size))
        return evaluator.finish()

    def _passing_rows(self, evaluator: Evaluator) -> list[tuple[Group, float]]:
        expected, rows = evaluator.expected, _LOGIT_ROWS
        if expected.function.of_probabilities:
            rows = tuple((each, 1 - each) for each in _ROW_PROBABILITIES)
        labels = [(0.25, 0.75) if each is None else (1.0, 0.0) for each in self.labels]
        passing = []
        for row, zs in itertools.product(rows, labels):
            xs = np.clip(snap(row, expected.format), *self.case.domain)
            item = Group(tuple(xs.tolist()), zs)
            alone = item._replace(element=None if expected.quantity == "value" else 0)
            point = row_point(alone, expected.function)
            with contextlib.suppress(Raised):
                if evaluator.allows(point):
                    ruling = judge(expected, point.x, point.z, evaluator.replay(point), alone)
                    passing += [(item, ruling.error)] * (ruling.kind in _HARMLESS)
        return passing

    def _passing_points(self, evaluator: Evaluator) -> list[tuple[Group, float]]:
        format, (low, high) = evaluator.expected.format, self.case.domain
        wanted = _PROBABILITIES if evaluator.expected.function.of_probabilities else _LOGITS
        xs = np.unique(np.clip(snap(wanted, format), low, high), return_index=True)
        soft = scalars.listed_soft_labels(format)[3]
        labels = sorted(
            (soft if each is None else each for each in self.labels[:4]), key=lambda z: z != 1
        )
        x, z = (each.ravel() for each in np.meshgrid(xs[0][np.argsort(xs[1])], labels))
        scored = evaluator.scored(x, z)
        return [
            (Group((float(x[at]),), (float(z[at]),)), float(scored.errors[at]))
            for at in np.flatnonzero(np.isin(scored.kinds, _HARMLESS))
        ]


def gradient_points(batch: Point) -> list[Point]:
    """One for each entry of a batch's pattern."""
    group = batch.group
    assert group is not None and group.batch is not None
    return [batch._replace(group=group._replace(element=at)) for at in range(len(group.xs))]


def batch_point(items: Sequence[Group], size: int) -> Point:
    """Placed by its largest input, and by its softest label. A row's hard labels count as 1."""
    xs, zs = (
        tuple(x for each in items for x in each.xs),
        tuple(z for each in items for z in each.zs),
    )
    x, z = telltale(xs), min(zs, key=lambda z: abs(z - 0.5))
    return Point(
        max(xs, key=abs) if math.isfinite(x) else x,
        z or float(len(items[0].xs) > 1),
        math.nan,
        0.0,
        group=Group(xs, zs, batch=size),
    )
