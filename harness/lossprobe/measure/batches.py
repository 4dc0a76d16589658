"""A mean or a sum over batches, against the exact total.

A batch is a short pattern repeated, so mpmath can total a million elements at once. Patterns use
only inputs that pass on their own, so that a finding here is the reduction's fault; if there are
none, inputs that only lose digits.
"""

import math
from dataclasses import dataclass

import numpy as np

from lossprobe.inputs import scalars
from lossprobe.inputs.draw import draw_examples
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import LENGTHS, Evaluator, evaluator_for
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.example import Block, Example
from lossprobe.scoring.floats import snap
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Tally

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
        evaluator, case = evaluator_for(self.case), self.case
        passing = self._passing_items(evaluator)
        own_share = case.expected.budget * _OWN_SHARE
        items = [item for item, error in passing if error <= own_share] or [*dict(passing)]
        if not items:
            return evaluator.finish()
        if case.expected.quantity != "value":
            batches = [(items[:: -(-len(items) // _GRADIENT_ITEMS)], LENGTHS[1])]
        else:
            batches = self._patterns(items, evaluator.caller.adapter.compiles)
        for pattern, size in batches:
            for point in case.points(Example.batch_of(pattern, size)):
                evaluator.measure_alone(point)
        return evaluator.finish()

    def _patterns(self, items: list[Example], compiles: bool) -> list[tuple[list[Example], int]]:
        from hypothesis import strategies

        judge = evaluator_for(self.case).judge
        usual = LENGTHS[1:] if compiles else (2, 31, 256, 1000, 4099, 1 << 16)
        sizes = (*(size for size in usual if size < self.largest), self.largest)
        built = strategies.tuples(
            strategies.lists(strategies.sampled_from(items), min_size=1, max_size=8),
            strategies.sampled_from(sizes),
        )
        hardest = max(
            items, key=lambda item: abs(judge(self.case.point(item)._replace(got=0.0)).exact)
        )
        batches = [([item], size) for item in (items[0], hardest) for size in sizes]
        batches += [(items, sizes[-1]), *draw_examples(built, _EXAMPLES, self.seed)]
        if self.case.tests_nan:
            spoiled = items[0].replaced(0, [math.nan] * len(items[0].values[0]))
            batches.append(([items[0], spoiled], sizes[0]))
        return batches

    def _passing_items(self, evaluator: Evaluator) -> list[tuple[Example, float]]:
        """With the error that each has on its own."""
        block = self._rows() if self.case.expected.function.rows else self._scalars()
        scored = evaluator.scored(block)
        *_, errors, kinds = (column.reshape(len(block[0]), -1)[:, 0] for column in scored)
        passing = np.flatnonzero(np.isin(kinds, _HARMLESS)).tolist()
        return [(Example.at(block, index), float(errors[index])) for index in passing]

    def _rows(self) -> Block:
        expected, rows = self.case.expected, _LOGIT_ROWS
        if expected.function.of_probabilities:
            rows = tuple((p, 1 - p) for p in _ROW_PROBABILITIES)
        labels = [(0.25, 0.75) if label is None else (1.0, 0.0) for label in self.labels]
        x = np.clip(snap(rows, expected.format), *self.case.domain)
        return np.repeat(x, len(labels), axis=0), np.tile(labels, (len(x), 1))

    def _scalars(self) -> Block:
        format = self.case.expected.format
        wanted = _PROBABILITIES if self.case.expected.function.of_probabilities else _LOGITS
        xs = [*dict.fromkeys(np.clip(snap(wanted, format), *self.case.domain).tolist())]
        soft = scalars.listed_soft_labels(format)[3]
        labels = [soft if label is None else label for label in self.labels[:4]]
        x, z = np.meshgrid(xs, sorted(labels, key=lambda label: label != 1))
        return self.case.block(x.ravel(), z.ravel())
