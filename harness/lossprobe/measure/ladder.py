"""Fixed inputs, from mild to harsh, that no seed moves.

They are all that a path gets where each point takes a slow call, and they are where a baseline
measures how much harm there is.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.inputs.tensors import Generator
from lossprobe.measure.batches import LARGEST_BATCH
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import LENGTHS, evaluator_for
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.example import Example
from lossprobe.scoring.floats import Floats, snap
from lossprobe.scoring.kinds import NO_ANSWER, Kind
from lossprobe.scoring.tally import Point, Tally

_SOFT_LABEL = 0.25
_SIZES = np.exp2(np.arange(11.0))
_MOST_LABELS = 4
_CALLS = 48


def _inputs(case: Case, sizes: Floats) -> Floats:
    """Logits of each size and sign, or the probabilities that those give."""
    x = np.concatenate([[0], sizes, -sizes])
    if case.expected.function.of_probabilities:
        x = 1 / (1 + np.exp(-x))
    return np.unique(np.clip(snap(x, case.expected.format), *case.domain))


def _labels(labels: Labels) -> list[float]:
    return [*dict.fromkeys(_SOFT_LABEL if label is None else label for label in labels)][
        :_MOST_LABELS
    ]


@dataclass(frozen=True)
class Ladder:
    case: Case
    labels: Labels
    points: int = 0

    def run(self) -> Tally:
        evaluator, format = evaluator_for(self.case), self.case.expected.format
        ordinary, far = 2.0 ** np.arange(-4, 10.5, 0.5), [2.0**14, format.largest, math.inf]
        x = _inputs(self.case, np.concatenate([[format.smallest_normal, 2**-10], ordinary, far]))
        x = np.append(x, [math.nan] * self.case.tests_nan)
        x, z = np.meshgrid(x, _labels(self.labels))
        evaluator.measure(self.case.block(x.ravel(), z.ravel()), fair=False)
        return evaluator.finish()


@dataclass(frozen=True)
class Harm:
    """Each rung with a material error, as a share of max(1, |truth|); infinite for no answer."""

    case: Case
    labels: Labels

    def run(self) -> list[tuple[Point, float]]:
        evaluator, case, found = evaluator_for(self.case), self.case, []
        for point in (case.points(example)[0] for example in self._rungs()):
            if not case.allows(point) or evaluator.is_extreme(point):
                continue
            kind, tried = evaluator.try_alone(point)
            if kind in NO_ANSWER:
                found.append((point, math.inf))
            elif kind == Kind.WRONG_VALUE:
                exact = evaluator.judge(tried).exact
                found.append((point, float(abs(tried.got - exact) / max(1, abs(exact)))))
        return found

    def _rungs(self) -> Iterator[Example]:
        case, function = self.case, self.case.expected.function
        labels = [label for label in _labels(self.labels) if case.takes_soft or label in (0, 1)]
        if function.whole:
            yield from self._calls()
        elif function.rows:
            for x, z in itertools.product(self._rows(), labels):
                yield Example.of(x, (z, 1 - z, *[0.0] * (len(x) - 2)))
        else:
            for scalar, z in itertools.product(_inputs(case, _SIZES).tolist(), labels):
                yield Example.of(scalar, *case.held(z))
        if case.reduces and case.expected.quantity == "value":
            for z, size in itertools.product(labels[:1], (*LENGTHS[1:], LARGEST_BATCH)):
                yield Example.batch_of([case.plain_example(z)], size)

    def _calls(self) -> Iterator[Example]:
        expected, rng = self.case.expected, np.random.default_rng(0)
        generator = Generator(
            expected.function.signature, dict(self.case.sizes[0]), expected.format, rng
        )
        block = generator.draw(_CALLS, extremes=False)
        return (Example.at(block, index) for index in range(_CALLS))

    def _rows(self) -> Iterator[tuple[float, ...]]:
        """The labelled class ahead, behind, or level at an offset; among few classes, or many."""
        function, format = self.case.expected.function, self.case.expected.format
        for size, classes in itertools.product([*_SIZES, *-_SIZES], (2, 1000)):
            for others in (0, size)[: 1 if function.of_probabilities else 2]:
                x = np.array([size, *[others] * (classes - 1)])
                if function.of_probabilities:
                    x = np.exp(x - x.max()) / np.exp(x - x.max()).sum()
                yield tuple(snap(x, format).tolist())
