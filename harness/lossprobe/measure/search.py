"""One task of a search.

Part of the budget explores: hard points, then an even grid in every binade. The rest refines in
rounds. Each round mutates three sorts of parent: the worst points so far, the worst point of each
of several cells so that a lower peak is not starved, and the places where the error jumps, as it
does where code switches branch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossprobe.inputs import scalars
from lossprobe.inputs.mutate import CHILDREN, mutate
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, LENGTHS, Evaluator, Scored, evaluator_for
from lossprobe.scoring.floats import Floats, Integers, from_ordinals
from lossprobe.scoring.grid import distances
from lossprobe.scoring.tally import Tally

SPAN = 1 << 21
"""The most points that a task takes: a fraction of a second."""
# From this many points on, the grid must be fine enough for a band of 1/2,000 of a binade.
_GRID_GUARANTEE = 200_000
# With fewer, calls are dear, and less goes on exploring.
_EXPLORING, _EXPLORING_WHEN_FEW = 0.625, 0.1
_ROUNDS = 24
_ELITE, _PEAKS, _JUMPS = 256, 16, 8
_GREED = 2.5  # the power that favours better parents
_WINDOW = 32  # grid points over which rounding noise shows its envelope
_PATCH_SHIFT = 47  # of a float64's bits, leaving 1/32 of a binade
_FRESH = 6  # parents up to which a patch counts as hardly visited


class Points(NamedTuple):
    x: Floats
    z: Floats
    errors: Floats

    def at(self, index: Integers) -> Points:
        return Points(self.x[index], self.z[index], self.errors[index])


def _joined(*parts: Points) -> Points:
    return Points(*map(np.concatenate, zip(*parts, strict=True)))


def _worst_of_each(scored: Scored, run: int) -> Points:
    """From each `run` of neighbours."""
    errors = scored.counted
    whole = len(errors) // run * run
    worst = errors[:whole].reshape(-1, run).argmax(axis=1) + np.arange(0, whole, run)
    return Points(scored.positions, scored.labels, errors).at(
        np.append(worst, np.arange(whole, len(errors)))
    )


@dataclass(frozen=True)
class Search:
    case: Case
    label: float | None
    points: int
    seed: tuple[int, ...]

    def run(self) -> Tally:
        evaluator, rng = evaluator_for(self.case), np.random.default_rng(self.seed)
        hard = self._try_hard_points(evaluator)
        left, few = self.points - len(hard.x), self.points < _GRID_GUARANTEE
        exploring = int(left * (_EXPLORING_WHEN_FEW if few else _EXPLORING))
        layers = -(-exploring // BLOCK)
        grid = self._explore(evaluator, rng, exploring // layers, layers) if layers else hard
        left -= exploring
        jumps, best = _jumps(grid), _survivors(_joined(hard, grid))
        # A length that a compiled candidate is given anyway.
        size = min(max(left // _ROUNDS, 4 * CHILDREN), BLOCK)
        size = LENGTHS[2] if LENGTHS[2] < size < BLOCK // 2 else size
        visits, format = np.zeros(1 << (64 - _PATCH_SHIFT)), evaluator.expected.format
        soft = format.smallest, scalars.listed_soft_labels(format)[0]
        while left >= CHILDREN and len(best.x):
            # A patch that has had many parents owes its points partly to that.
            prospects = 1 / np.sqrt(visits[_patches(best.x)] + _FRESH)
            parents = _parents(rng, best, prospects, jumps, min(size, left) // CHILDREN)
            x = mutate(rng, parents.x, format, self.case.domain, share=1)
            z = np.repeat(parents.z, CHILDREN)
            if self.label is None:
                z = mutate(rng, parents.z, format, soft, share=0.5)
            scored = evaluator.measure(self.case.block(x, z), fair=False)
            np.add.at(visits, _patches(parents.x), 1)
            best = _survivors(_joined(best, _worst_of_each(scored, CHILDREN)))
            left -= len(x)
        return evaluator.finish()

    def _try_hard_points(self, evaluator: Evaluator) -> Points:
        format = self.case.expected.format
        x = scalars.hard_points(format, self.case.domain)
        if self.case.tests_nan:
            x = np.insert(x, 1, np.nan)
        labels = scalars.listed_soft_labels(format)[:6] if self.label is None else (self.label,)
        x, z = np.repeat(x, len(labels)), np.tile(labels, len(x))
        most = min(BLOCK, max(self.points // 8, min(self.points, 48)))
        return _worst_of_each(evaluator.measure(self.case.block(x[:most], z[:most]), fair=False), 1)

    def _explore(
        self, evaluator: Evaluator, rng: np.random.Generator, count: int, layers: int
    ) -> Points:
        """The worst point of each window of the grid, in ascending order."""
        format, window = self.case.expected.format, max(min(_WINDOW, count // 512), 1)
        labels = np.tile(scalars.labels_for(rng, count, format, self.label), 2)
        peaks: Points | None = None
        for ordinals in scalars.grids(rng, count, layers, format, self.case.domain):
            shift = rng.integers(count)
            block = self.case.block(from_ordinals(ordinals, format), labels[shift : shift + count])
            found = _worst_of_each(evaluator.measure(block), window)
            higher = found.errors > (peaks or found).errors
            peaks = Points(
                *(np.where(higher, *pair) for pair in zip(found, peaks or found, strict=True))
            )
        assert peaks is not None
        return peaks


def _jumps(grid: Points) -> Points:
    """The higher side of the sharpest steps in the error's envelope."""
    finite = grid.at(np.flatnonzero(np.isfinite(grid.x)))
    steps = np.diff(np.log(finite.errors + 0.5))  # below half an ULP, a step means nothing
    sharpest = np.argsort(-np.abs(steps), kind="stable")[:_JUMPS]
    return finite.at(sharpest + (steps[sharpest] > 0))


def _survivors(points: Points) -> Points:
    """The worst distinct points, followed by the worst of each leading cell."""
    finite = np.flatnonzero(np.isfinite(points.x))
    ranked = points.at(finite[np.argsort(-points.errors[finite], kind="stable")])
    elite = np.flatnonzero(np.diff(ranked.x[: 2 * _ELITE], prepend=np.nan))[:_ELITE]
    cells = (2 * distances(ranked.x) + (ranked.x < 0)).astype(np.int16)
    peaks = np.sort(np.unique(cells, return_index=True)[1])[:_PEAKS]
    return ranked.at(np.concatenate([elite, peaks]))


def _patches(x: Floats) -> Integers:
    """Even in x below 1, where many binades hold much the same loss, and by binade above."""
    return (x + np.copysign(1, x)).view(np.int64) >> _PATCH_SHIFT


def _parents(
    rng: np.random.Generator, best: Points, prospects: Floats, jumps: Points, count: int
) -> Points:
    """Better points more often; a sixteenth go to the jumps."""
    from_jumps = count // 16 if len(jumps.x) else 0
    weights = np.diff(np.linspace(0, 1, len(best.x) + 1) ** (1 / _GREED)) * prospects
    chosen = rng.choice(len(weights), count - from_jumps, p=weights / weights.sum())
    return _joined(best.at(chosen), jumps.at(rng.integers(0, max(len(jumps.x), 1), from_jumps)))
