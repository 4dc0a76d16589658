"""Guided search for the worst input, where there are too many to try them all.

Most of the budget explores: hard points, then an even grid in every binade. The rest refines in
rounds. Each round scatters points, at all distances in bit-pattern space, around three sorts of
parent: the worst points so far, the worst point of each of several cells so that a lower peak is
not starved, and the places where the error jumps, as it does where code switches branch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.cells import distances
from lossprobe.scoring.floats import Floats, Integers, from_ordinals, to_ordinals
from lossprobe.scoring.kinds import SCORED
from lossprobe.scoring.tally import Tally
from lossprobe.tasks import inputs
from lossprobe.tasks.bench import BLOCK, Bench, Scored
from lossprobe.tasks.subject import Subject

SPAN = 1 << 18
"""The most points a task takes, which bounds its memory."""
_EXPLORING = 0.625
_ROUND = 4096
_FEWEST_ROUNDS = 8
_ELITE = 64
_PEAKS = 24
_JUMPS = 16
_WINDOW = 32  # grid points over which rounding noise shows its envelope


class _Points(NamedTuple):
    x: Floats
    z: Floats
    errors: Floats

    def at(self, index: Integers) -> "_Points":
        return _Points(self.x[index], self.z[index], self.errors[index])


def _ranked(scored: Scored) -> _Points:
    """Excused and unanswered points are nothing to climb."""
    return _Points(scored.x, scored.z, np.where(scored.kinds <= max(SCORED), scored.errors, 0))


def _joined(*parts: _Points) -> _Points:
    return _Points(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Search:
    subject: Subject
    label: float | None
    points: int
    seed: tuple[int, ...]

    def run(self) -> Tally:
        bench, rng = Bench(self.subject), np.random.default_rng(self.seed)
        hard = self._try_hard_points(bench, rng)
        left = self.points - len(hard.x)
        grid = self._explore(bench, rng, int(left * _EXPLORING))
        left -= len(grid.x)
        jumps, best = _jumps(grid), _survivors(_joined(hard, _window_peaks(grid)))
        size = min(_ROUND, -(-left // _FEWEST_ROUNDS))
        while left > 0 and len(best.x):
            children = self._children(rng, _parents(rng, best, jumps, min(size, left)))
            best = _survivors(_joined(best, _ranked(bench.measure(*children, fair=False))))
            left -= size
        return bench.finish()

    def _try_hard_points(self, bench: Bench, rng: np.random.Generator) -> _Points:
        format = self.subject.target.format
        x = inputs.hard_points(format, self.subject.domain)
        if self.subject.tests_nan:
            x = np.insert(x, 1, np.nan)
        if self.label is None:
            listed = inputs.listed_soft_labels(format)[:6]
            x, z = np.repeat(x, len(listed)), np.tile(listed, len(x))
        else:
            z = np.full(len(x), self.label)
        most = min(BLOCK, max(self.points // 8, min(self.points, 8)))
        return _ranked(bench.measure(x[:most], z[:most], fair=False))

    def _explore(self, bench: Bench, rng: np.random.Generator, count: int) -> _Points:
        format = self.subject.target.format
        ordinals = inputs.stratified(rng, count, format, self.subject.domain)
        grid = _Points(np.empty(count), np.empty(count), np.empty(count))
        blocks = -(-count // BLOCK)
        for block in range(blocks):  # interleaved, so that each block spans the domain
            x = from_ordinals(ordinals[block::blocks], format)
            measured = _ranked(bench.measure(x, inputs.labels_for(rng, len(x), format, self.label)))
            for whole, part in zip(grid, measured, strict=True):
                whole[block::blocks] = part
        return grid

    def _children(self, rng: np.random.Generator, parents: _Points) -> tuple[Floats, Floats]:
        format, count = self.subject.target.format, len(parents.x)

        def scatter(values: Floats, low: float, high: float, share: float) -> Floats:
            # Mostly from 1/4 down to 1/4,000 of a binade; the rest reach down to the next float.
            near = rng.random(count) < 0.25
            depth = 2 + rng.random(count) * np.where(near, format.precision - 3, 10)
            reach = np.maximum(np.exp2(format.precision - 1 - depth), 2)
            moves = np.rint(reach * rng.uniform(-1, 1, count)) * (rng.random(count) < share)
            ordinals = to_ordinals(values, format) + moves.astype(np.int64)
            return from_ordinals(np.clip(ordinals, *to_ordinals([low, high], format)), format)

        low, high = np.clip(self.subject.domain, -format.largest, format.largest)
        x = scatter(parents.x, low, high, 1)
        if self.label is not None:
            return x, parents.z
        return x, scatter(parents.z, format.smallest, inputs.listed_soft_labels(format)[0], 0.5)


def _window_peaks(grid: _Points) -> _Points:
    whole = len(grid.x) // _WINDOW * _WINDOW
    peaks = grid.errors[:whole].reshape(-1, _WINDOW).argmax(axis=1) + np.arange(0, whole, _WINDOW)
    return grid.at(np.concatenate([peaks, np.arange(whole, len(grid.x))]))


def _jumps(grid: _Points) -> _Points:
    """The higher side of the sharpest steps in the error's envelope."""
    peaks = _window_peaks(grid)
    steps = np.diff(np.log(peaks.errors + 0.5))  # below half an ULP, a step means nothing
    sharpest = np.argsort(-np.abs(steps), kind="stable")[:_JUMPS]
    return peaks.at(sharpest + (steps[sharpest] > 0))


def _survivors(points: _Points) -> _Points:
    """The worst distinct points, followed by the worst of each leading cell."""
    finite = np.flatnonzero(np.isfinite(points.x))
    ranked = points.at(finite[np.argsort(-points.errors[finite], kind="stable")])
    leaders = ranked.x[: 8 * _ELITE]
    elite = np.sort(np.unique(leaders, return_index=True)[1])[:_ELITE]
    cells = (2 * distances(ranked.x) + (ranked.x < 0)).astype(np.int16)
    peaks = np.sort(np.unique(cells, return_index=True)[1])[:_PEAKS]
    return ranked.at(np.concatenate([elite, peaks]))


def _parents(rng: np.random.Generator, best: _Points, jumps: _Points, count: int) -> _Points:
    """Better points more often; an eighth go to the jumps."""
    from_jumps = count // 8 if len(jumps.x) else 0
    chosen = (rng.random(count - from_jumps) ** 1.5 * len(best.x)).astype(np.int64)
    return _joined(best.at(chosen), jumps.at(rng.integers(0, max(len(jumps.x), 1), from_jumps)))
