"""Guided search for the worst input, where there are too many to try them all.

Part of the budget explores: hard points, then an even grid in every binade. The rest refines in
rounds. Each round scatters a brood, at all distances in bit-pattern space, around each of three
sorts of parent: the worst points so far, the worst point of each of several cells so that a lower
peak is not starved, and the places where the error jumps, as it does where code switches branch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.cells import distances
from lossprobe.scoring.floats import Floats, Integers, from_ordinals, to_ordinals
from lossprobe.scoring.kinds import SCORED
from lossprobe.scoring.tally import Tally
from lossprobe.tasks import inputs
from lossprobe.tasks.bench import BLOCK, LENGTHS, Bench, Scored
from lossprobe.tasks.subject import Subject

SPAN = 1 << 21
"""The most points that a task takes: a fraction of a second."""
# From this many points on, the grid must be fine enough for a band of 1/2,000 of a binade.
_GRID_GUARANTEE = 200_000
_EXPLORING, _EXPLORING_WHEN_FEW = 0.625, 0.25
# Tuned on the first half of the candidates in tests/benchmarks/search_candidates.py.
_ROUNDS = 24
_BROOD = 16
_ELITE, _PEAKS, _JUMPS = 48, 16, 8
_GREED = 2.5  # the power that favours better parents
_WIDEST, _WIDTHS = 3, 8  # a brood spreads over 2^-3 to 2^-11 of a binade
_NEAR = 0.05  # the share of broods that may close in to the next float
_NOISE = 64  # ULPs up to which a fraction of one is worth sifting for
_SIFT = 8  # inputs drawn for each that is tried
_WINDOW = 32  # grid points over which rounding noise shows its envelope


class _Points(NamedTuple):
    x: Floats
    z: Floats
    errors: Floats

    def at(self, index: Integers) -> "_Points":
        return _Points(self.x[index], self.z[index], self.errors[index])


def _joined(*parts: _Points) -> _Points:
    return _Points(*map(np.concatenate, zip(*parts, strict=True)))


def _worst_of_each(scored: Scored, run: int) -> _Points:
    """From each `run` of neighbours. Excused and unanswered points are nothing to climb."""
    errors = scored.errors * (scored.kinds <= max(SCORED))
    whole = len(errors) // run * run
    worst = errors[:whole].reshape(-1, run).argmax(axis=1) + np.arange(0, whole, run)
    return _Points(scored.x, scored.z, errors).at(np.append(worst, np.arange(whole, len(errors))))


@dataclass(frozen=True)
class Search:
    subject: Subject
    label: float | None
    points: int
    seed: tuple[int, ...]

    def run(self) -> Tally:
        bench, rng = Bench(self.subject), np.random.default_rng(self.seed)
        hard = self._try_hard_points(bench)
        left = self.points - len(hard.x)
        exploring = int(
            left * (_EXPLORING if self.points >= _GRID_GUARANTEE else _EXPLORING_WHEN_FEW)
        )
        layers = -(-exploring // BLOCK)
        grid = self._explore(bench, rng, exploring // layers, layers) if layers else hard
        left -= exploring
        jumps, best = _jumps(grid), _survivors(_joined(hard, grid))
        # A length that a compiled candidate is given anyway.
        size = min(max(left // _ROUNDS, 4 * _BROOD), BLOCK)
        size = LENGTHS[2] if LENGTHS[2] < size < BLOCK // 2 else size
        while left >= _BROOD and len(best.x):
            parents = _parents(rng, best, jumps, min(size, left) // _BROOD)
            scored = bench.measure(*self._children(bench, rng, parents, best.errors[0]), fair=False)
            best = _survivors(_joined(best, _worst_of_each(scored, _BROOD)))
            left -= len(scored.x)
        return bench.finish()

    def _try_hard_points(self, bench: Bench) -> _Points:
        format = self.subject.target.format
        x = inputs.hard_points(format, self.subject.domain)
        if self.subject.tests_nan:
            x = np.insert(x, 1, np.nan)
        labels = inputs.listed_soft_labels(format)[:6] if self.label is None else (self.label,)
        x, z = np.repeat(x, len(labels)), np.tile(labels, len(x))
        most = min(BLOCK, max(self.points // 8, min(self.points, 48)))
        return _worst_of_each(bench.measure(x[:most], z[:most], fair=False), 1)

    def _explore(self, bench: Bench, rng: np.random.Generator, count: int, layers: int) -> _Points:
        """The worst point of each window of the grid, in ascending order."""
        format, window = self.subject.target.format, max(min(_WINDOW, count // 512), 1)
        labels = np.tile(inputs.labels_for(rng, count, format, self.label), 2)
        peaks: _Points | None = None
        for ordinals in inputs.grids(rng, count, layers, format, self.subject.domain):
            shift = rng.integers(count)
            found = _worst_of_each(
                bench.measure(from_ordinals(ordinals, format), labels[shift : shift + count]),
                window,
            )
            higher = found.errors > (peaks or found).errors
            peaks = _Points(
                *(np.where(higher, *pair) for pair in zip(found, peaks or found, strict=True))
            )
        assert peaks is not None
        return peaks

    def _children(
        self, bench: Bench, rng: np.random.Generator, parents: _Points, record: float
    ) -> tuple[Floats, Floats]:
        """Where the error is rounding noise, only inputs that could set a new record.

        An output is a whole number of ULPs, so the truth alone fixes the error's fraction. That
        rules out most inputs for the price of the oracle, without a call to the candidate.
        """
        target = bench.target
        if not (0.5 < record < _NOISE and target.format.bits < 64 and target.function.compiled):
            return self._broods(rng, parents, _BROOD)

        def truth_in_ulps(x: Floats, z: Floats) -> Floats:
            return bench.screen.unreviewed(x, z, np.zeros(len(x)))[0]

        # A child is taken to err to the same side as its parent.
        above = truth_in_ulps(parents.x, parents.z) + parents.errors
        sides = np.where(np.abs(above - np.rint(above)) < 0.001, -1, 1)
        x, z = self._broods(rng, parents, _BROOD * _SIFT)
        margins = truth_in_ulps(x, z) * np.repeat(sides, _BROOD * _SIFT) - record
        promising = margins - np.floor(margins) < 1 / _SIFT
        chosen = np.concatenate([np.flatnonzero(promising), np.flatnonzero(~promising)])[
            : len(x) // _SIFT
        ]
        return x[chosen], z[chosen]

    def _broods(
        self, rng: np.random.Generator, parents: _Points, size: int
    ) -> tuple[Floats, Floats]:
        format, count = self.subject.target.format, len(parents.x)

        def scatter(values: Floats, low: float, high: float, share: float) -> Floats:
            span = np.where(rng.random(count) < _NEAR, format.precision - 1 - _WIDEST, _WIDTHS)
            reach = np.exp2(format.precision - 1 - _WIDEST - rng.random(count) * span)
            reach = np.maximum(reach, size) * (rng.random(count) < share)
            moves = (rng.random((count, size)) - 0.5) * (2 * reach[:, None])
            ordinals = to_ordinals(values, format)[:, None] + moves.astype(np.int64)
            return from_ordinals(
                np.clip(ordinals.ravel(), *to_ordinals([low, high], format)), format
            )

        low, high = np.clip(self.subject.domain, -format.largest, format.largest)
        x = scatter(parents.x, low, high, 1)
        if self.label is not None:
            return x, np.full(len(x), self.label)
        return x, scatter(parents.z, format.smallest, inputs.listed_soft_labels(format)[0], 0.5)


def _jumps(grid: _Points) -> _Points:
    """The higher side of the sharpest steps in the error's envelope."""
    finite = grid.at(np.flatnonzero(np.isfinite(grid.x)))
    steps = np.diff(np.log(finite.errors + 0.5))  # below half an ULP, a step means nothing
    sharpest = np.argsort(-np.abs(steps), kind="stable")[:_JUMPS]
    return finite.at(sharpest + (steps[sharpest] > 0))


def _survivors(points: _Points) -> _Points:
    """The worst distinct points, followed by the worst of each leading cell."""
    finite = np.flatnonzero(np.isfinite(points.x))
    ranked = points.at(finite[np.argsort(-points.errors[finite], kind="stable")])
    elite = np.flatnonzero(np.diff(ranked.x[: 2 * _ELITE], prepend=np.nan))[:_ELITE]
    cells = (2 * distances(ranked.x) + (ranked.x < 0)).astype(np.int16)
    peaks = np.sort(np.unique(cells, return_index=True)[1])[:_PEAKS]
    return ranked.at(np.concatenate([elite, peaks]))


def _parents(rng: np.random.Generator, best: _Points, jumps: _Points, count: int) -> _Points:
    """Better points more often; a sixteenth go to the jumps."""
    from_jumps = count // 16 if len(jumps.x) else 0
    chosen = (rng.random(count - from_jumps) ** _GREED * len(best.x)).astype(np.int64)
    return _joined(best.at(chosen), jumps.at(rng.integers(0, max(len(jumps.x), 1), from_jumps)))
