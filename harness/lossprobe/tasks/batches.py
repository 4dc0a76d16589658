"""A mean or a sum over batches, against the exact total.

A batch is a short pattern repeated, so mpmath can total a million elements at once. Patterns use
only inputs that pass on their own, so that a finding here is the reduction's fault.
"""

import math
from dataclasses import dataclass

import numpy as np

from lossprobe.scoring.floats import snap
from lossprobe.scoring.judging import telltale
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Group, Point, Tally
from lossprobe.scoring.truth import exact_at
from lossprobe.tasks import inputs
from lossprobe.tasks.bench import LENGTHS, Bench
from lossprobe.tasks.examples import draw_examples
from lossprobe.tasks.subject import Labels, Subject

LARGEST_BATCH = 1 << 20
# Any float32 mean overflows on logits near the largest float, which tells a user nothing.
_LOGITS = (0, 0.5, 1, -1, -3, 3, 0.1, -0.7, 10, -10, 30, -30, 100, -100, 1000, -1000)
_PROBABILITIES = (0.5, 0.1, 0.9, 0.25, 0.7, 0.01, 0.99, 0.001)
_EXAMPLES = 24


@dataclass(frozen=True)
class Batches:
    subject: Subject
    labels: Labels
    largest: int
    seed: tuple[int, ...]
    points: int = 0

    def run(self) -> Tally:
        from hypothesis import strategies

        bench = Bench(self.subject)
        pool = self._passing_points(bench)
        if not pool:
            return bench.finish()
        usual = LENGTHS[1:] if bench.caller.adapter.compiles else (2, 31, 256, 1000, 4099, 1 << 16)
        sizes = (*(size for size in usual if size < self.largest), self.largest)
        built = strategies.tuples(
            strategies.lists(strategies.sampled_from(pool), min_size=1, max_size=8),
            strategies.sampled_from(sizes),
        )
        hardest = max(pool, key=lambda pair: abs(exact_at(bench.target, *pair).value))
        batches = [([pair], size) for pair in (pool[0], hardest) for size in sizes]
        batches += [(pool, sizes[-1]), *draw_examples(built, _EXAMPLES, self.seed)]
        if self.subject.tests_nan:
            batches.append(([pool[0], (math.nan, pool[0][1])], sizes[0]))
        for pattern, size in batches:
            xs, zs = zip(*pattern[:size], strict=True)
            bench.measure_alone(batch_point(Group(xs, zs, batch=size)))
        return bench.finish()

    def _passing_points(self, bench: Bench) -> list[tuple[float, float]]:
        format, (low, high) = bench.target.format, self.subject.domain
        wanted = _PROBABILITIES if bench.target.function.of_probabilities else _LOGITS
        xs = np.unique(np.clip(snap(wanted, format), low, high), return_index=True)
        soft = inputs.listed_soft_labels(format)[3]
        labels = sorted(
            (soft if each is None else each for each in self.labels[:4]), key=lambda z: z != 1
        )
        x, z = (each.ravel() for each in np.meshgrid(xs[0][np.argsort(xs[1])], labels))
        scored = bench.scored(x, z)
        # A quarter of the budget, or the elements' own errors could use it all.
        passing = (
            (scored.kinds == Kind.OK)
            & (scored.errors <= bench.target.budget / 4)
            & (np.abs(x) <= 1000)
        )
        return list(zip(x[passing].tolist(), z[passing].tolist(), strict=True))


def batch_point(group: Group) -> Point:
    """Placed by its largest input, and by its softest label."""
    x = telltale(group.xs)
    return Point(
        max(group.xs, key=abs) if math.isfinite(x) else x,
        min(group.zs, key=lambda z: abs(z - 0.5)),
        math.nan,
        0.0,
        group=group,
    )
