"""Fixed inputs, from mild to harsh, that no seed moves.

They are all that a path gets where each point takes a slow call, and they are where a baseline
measures how much harm there is.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lossprobe.candidates.calling import Raised
from lossprobe.scoring.floats import Floats, snap
from lossprobe.scoring.judging import judge
from lossprobe.scoring.kinds import NO_ANSWER, Kind
from lossprobe.scoring.tally import Group, Point, Tally
from lossprobe.tasks.batches import LARGEST_BATCH, batch_point
from lossprobe.tasks.bench import LENGTHS, Bench
from lossprobe.tasks.rows import row_point
from lossprobe.tasks.subject import Labels, Subject

_SOFT_LABEL = 0.25
_SIZES = np.exp2(np.arange(11.0))
_MOST_LABELS = 4


def _inputs(subject: Subject, sizes: Floats) -> Floats:
    """Logits of each size and sign, or the probabilities that those give."""
    x = np.concatenate([[0], sizes, -sizes])
    if subject.target.function.of_probabilities:
        x = 1 / (1 + np.exp(-x))
    return np.unique(np.clip(snap(x, subject.target.format), *subject.domain))


def _labels(labels: Labels) -> list[float]:
    return [*dict.fromkeys(_SOFT_LABEL if each is None else each for each in labels)][:_MOST_LABELS]


@dataclass(frozen=True)
class Ladder:
    subject: Subject
    labels: Labels
    points: int = 0

    def run(self) -> Tally:
        bench, format = Bench(self.subject), self.subject.target.format
        ordinary, far = 2.0 ** np.arange(-4, 10.5, 0.5), [2.0**14, format.largest, math.inf]
        x = _inputs(self.subject, np.concatenate([[format.smallest_normal, 2**-10], ordinary, far]))
        x = np.append(x, [math.nan] * self.subject.tests_nan)
        x, z = np.meshgrid(x, _labels(self.labels))
        bench.measure(x.ravel(), z.ravel(), fair=False)
        return bench.finish()


@dataclass(frozen=True)
class Harm:
    """Each rung with a material error, as a share of max(1, |truth|); infinite for no answer."""

    subject: Subject
    labels: Labels

    def run(self) -> list[tuple[Point, float]]:
        bench, found = Bench(self.subject), []
        for point in filter(bench.allows, self._rungs()):
            if bench.is_beyond_format(point):
                continue
            kind = Kind.EXCEPTION
            with contextlib.suppress(Raised):
                got, reduction = bench.replay(point), self.subject.convention.reduction
                kind, _, exact, _ = judge(
                    bench.target, point.x, point.z, got, point.group, reduction
                )
            if kind in NO_ANSWER:
                found.append((point, math.inf))
            elif kind == Kind.WRONG_VALUE:
                found.append((point, float(abs(got - exact) / max(1, abs(exact)))))
        return found

    def _rungs(self) -> Iterator[Point]:
        subject, function = self.subject, self.subject.target.function
        labels = [each for each in _labels(self.labels) if subject.takes_soft or each in (0, 1)]
        if function.rows:
            for xs, z in itertools.product(self._rows(), labels):
                zs = (z, 1 - z, *[0.0] * (len(xs) - 2))
                element = None if subject.target.quantity == "value" else 0
                yield row_point(Group(xs, zs, element), function)
        else:
            for x, z in itertools.product(_inputs(subject, _SIZES).tolist(), labels):
                yield Point(x, z, math.nan, 0.0)
        if subject.reduces and subject.target.quantity == "value":
            x = float(np.clip(0.5, *subject.domain))
            for z, size in itertools.product(labels[:1], (*LENGTHS[1:], LARGEST_BATCH)):
                item = Group((x, x), (z, 1 - z)) if function.rows else Group((x,), (z,))
                yield batch_point([item], size)

    def _rows(self) -> Iterator[tuple[float, ...]]:
        """The labelled class ahead, behind, or level at an offset; among few classes, or many."""
        function, format = self.subject.target.function, self.subject.target.format
        for size, classes in itertools.product([*_SIZES, *-_SIZES], (2, 1000)):
            for others in (0, size)[: 1 if function.of_probabilities else 2]:
                x = np.array([size, *[others] * (classes - 1)])
                if function.of_probabilities:
                    x = np.exp(x - x.max()) / np.exp(x - x.max()).sum()
                yield tuple(snap(x, format).tolist())
