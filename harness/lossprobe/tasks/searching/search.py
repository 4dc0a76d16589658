"""One task of a search.

Part of the budget explores: hard points, then an even grid in every binade. Where the worst error
is rounding noise, a hunt follows. The rest refines in rounds. Each round scatters a brood, at all
distances in bit-pattern space, around each of three sorts of parent: the worst points so far, the
worst point of each of several cells so that a lower peak is not starved, and the places where the
error jumps, as it does where code switches branch.
"""

from dataclasses import dataclass

import numpy as np

from lossprobe.scoring.cells import distances
from lossprobe.scoring.floats import Floats, Integers, from_ordinals
from lossprobe.scoring.tally import Tally
from lossprobe.tasks import inputs
from lossprobe.tasks.bench import BLOCK, LENGTHS, Bench, Scored
from lossprobe.tasks.searching.broods import BROOD, Breeder, Points
from lossprobe.tasks.searching.hunt import Hunt
from lossprobe.tasks.subject import Subject

SPAN = 1 << 21
"""The most points that a task takes: a fraction of a second."""
# From this many points on, the grid must be fine enough for a band of 1/2,000 of a binade.
_GRID_GUARANTEE = 200_000
# With fewer, calls are dear, and less goes on exploring.
_EXPLORING, _EXPLORING_WHEN_FEW = 0.625, 0.1
# Tuned on TUNING and NEEDLES in tests/benchmarks/search_candidates.py.
_HUNTING = 0.92  # the most of what exploring leaves
_ROUNDS = 24
_ELITE, _PEAKS, _JUMPS = 256, 16, 8
_GREED = 2.5  # the power that favours better parents
_WINDOW = 32  # grid points over which rounding noise shows its envelope
_PATCH_SHIFT = 47  # of a float64's bits, leaving 1/32 of a binade
_FRESH = 6  # broods up to which a patch counts as hardly visited


def _joined(*parts: Points) -> Points:
    return Points(*map(np.concatenate, zip(*parts, strict=True)))


def _worst_of_each(scored: Scored, run: int) -> Points:
    """From each `run` of neighbours."""
    errors = scored.counted
    whole = len(errors) // run * run
    worst = errors[:whole].reshape(-1, run).argmax(axis=1) + np.arange(0, whole, run)
    return Points(scored.x, scored.z, errors).at(np.append(worst, np.arange(whole, len(errors))))


@dataclass(frozen=True)
class Search:
    subject: Subject
    label: float | None
    points: int
    seed: tuple[int, ...]

    def run(self) -> Tally:
        bench, rng = Bench(self.subject), np.random.default_rng(self.seed)
        hard = self._try_hard_points(bench)
        left, few = self.points - len(hard.x), self.points < _GRID_GUARANTEE
        exploring = int(left * (_EXPLORING_WHEN_FEW if few else _EXPLORING))
        layers = -(-exploring // BLOCK)
        grid = self._explore(bench, rng, exploring // layers, layers) if layers else hard
        left -= exploring
        jumps, best = _jumps(grid), _survivors(_joined(hard, grid))
        # A length that a compiled candidate is given anyway.
        size = min(max(left // _ROUNDS, 4 * BROOD), BLOCK)
        size = LENGTHS[2] if LENGTHS[2] < size < BLOCK // 2 else size
        # At one soft label of many, a hunt finds no more than broods that move the label do.
        if len(best.x) and self.label is not None:
            hunt = Hunt(bench, rng, self.label, best.errors[0])
            for scored in hunt.run(int(left * _HUNTING)):
                best = _survivors(_joined(best, _worst_of_each(scored, BROOD)))
            left -= hunt.spent
        breeder = Breeder(bench, rng, self.label)
        visits = np.zeros(1 << (64 - _PATCH_SHIFT))
        while left >= BROOD and len(best.x):
            # A patch that has had many broods owes its points partly to that.
            prospects = breeder.prospects(best) / np.sqrt(visits[_patches(best.x)] + _FRESH)
            parents = _parents(rng, best, prospects, jumps, min(size, left) // BROOD)
            scored = bench.measure(*breeder.children(parents, best.errors[0]), fair=False)
            np.add.at(visits, _patches(scored.x[::BROOD]), 1)
            best = _survivors(_joined(best, _worst_of_each(scored, BROOD)))
            left -= len(scored.x)
        return bench.finish()

    def _try_hard_points(self, bench: Bench) -> Points:
        format = self.subject.target.format
        x = inputs.hard_points(format, self.subject.domain)
        if self.subject.tests_nan:
            x = np.insert(x, 1, np.nan)
        labels = inputs.listed_soft_labels(format)[:6] if self.label is None else (self.label,)
        x, z = np.repeat(x, len(labels)), np.tile(labels, len(x))
        most = min(BLOCK, max(self.points // 8, min(self.points, 48)))
        return _worst_of_each(bench.measure(x[:most], z[:most], fair=False), 1)

    def _explore(self, bench: Bench, rng: np.random.Generator, count: int, layers: int) -> Points:
        """The worst point of each window of the grid, in ascending order."""
        format, window = self.subject.target.format, max(min(_WINDOW, count // 512), 1)
        labels = np.tile(inputs.labels_for(rng, count, format, self.label), 2)
        peaks: Points | None = None
        for ordinals in inputs.grids(rng, count, layers, format, self.subject.domain):
            shift = rng.integers(count)
            found = _worst_of_each(
                bench.measure(from_ordinals(ordinals, format), labels[shift : shift + count]),
                window,
            )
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
