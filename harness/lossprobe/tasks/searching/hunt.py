"""The search for the few float32 inputs at which rounding noise is at its worst.

A survey of every stretch of inputs shows which parts the candidate's error follows, if any, and how
closely. Each heat then takes the stretches that have done worst so far, and tries in them the
inputs for which those parts foretell most.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.floats import Array, Floats, Integers
from lossprobe.tasks.bench import Bench, Scored
from lossprobe.tasks.searching import noise
from lossprobe.tasks.searching.parts import (
    EDGES,
    OF_LOGITS,
    OF_PROBABILITIES,
    STRETCH,
    Part,
    errors_of,
    sizes_in,
    worst_in,
)


class Heat(NamedTuple):
    stretches: int
    stride: int
    calls: int
    """For each stretch."""


# Every stretch of either sign, in ascending order of logits.
_SIZES = np.append(np.arange(len(EDGES) - 1)[::-1], np.arange(len(EDGES) - 1))
_SIGNS = np.repeat([-1.0, 1.0], len(EDGES) - 1)

# Tuned on TUNING and NEEDLES in tests/benchmarks/search_candidates.py.
_SURVEYED = 16
_HEATS = (Heat(len(_SIZES), 127, 16), Heat(160, 15, 64), Heat(48, 1, 256), Heat(24, 1, 768))
_LEADERS = 4  # the errors by whose mean a stretch is ranked
_WINDOW = 1 - np.abs(np.arange(-4, 5)) / 5  # the neighbours that a stretch's fit draws on
_MOST_PARTS = 2
_WORTH = 0.05  # the share of the error's variance that a part must explain: above chance
_AMBITION = 1.03  # of the record: less is not worth aiming for

_MOST_POINTS = len(_SIZES) * _SURVEYED + sum(each.stretches * each.calls for each in _HEATS)
_FEWEST_POINTS = _MOST_POINTS // 4  # or a fit would rest on too few


class Hunt:
    def __init__(self, bench: Bench, rng: np.random.Generator, label: float, record: float) -> None:
        self._bench, self._rng, self._label, self._record = bench, rng, label, record
        self._leaders = np.zeros((len(_SIZES), _LEADERS))
        self._tried: dict[int, Array] = {}
        ends, (low, high) = _SIGNS * EDGES[[_SIZES, _SIZES + 1]], bench.subject.domain
        self._allowed = np.flatnonzero((ends.min(axis=0) >= low) & (ends.max(axis=0) <= high))

    def run(self, points: int) -> Iterator[Scored]:
        """Takes at most `points`, and none where it has nothing to offer."""
        # Another library has its own `exp`, which errs elsewhere.
        suits = (self._bench.caller.adapter.name, self._bench.target.format.bits) == ("numpy", 32)
        if points < _FEWEST_POINTS or not (suits and len(self._allowed) and self._is_noise()):
            return
        effort, stretches = min(points / _MOST_POINTS, 1), self._allowed
        places = self._rng.integers(0, STRETCH, (len(stretches), int(_SURVEYED * effort)))
        yield (survey := self._measure(stretches, sizes_in(_SIZES[stretches, None], places)))
        if not self._is_noise():
            return
        parts, slopes = self._fit(survey)
        for usual in _HEATS:
            if not parts or not self._is_noise():
                return
            heat = usual._replace(calls=int(usual.calls * effort))
            stretches = self._allowed[np.argsort(-self._ranks(), kind="stable")[: heat.stretches]]
            yield self._measure(stretches, self._likeliest(stretches, parts, slopes, heat))

    def _is_noise(self) -> bool:
        return noise.is_noise(self._bench, self._record)

    def _inputs(self, stretches: Integers, sizes: Floats) -> tuple[Floats, Floats]:
        return (sizes * _SIGNS[stretches, None]).ravel(), np.full(sizes.size, self._label)

    def _measure(self, stretches: Integers, sizes: Floats) -> Scored:
        scored = self._bench.measure(*self._inputs(stretches, sizes), fair=False)
        errors = np.hstack([self._leaders[stretches], scored.counted.reshape(sizes.shape)])
        self._leaders[stretches] = np.sort(errors, axis=1)[:, -_LEADERS:]
        self._record = max(self._record, errors.max())
        return scored

    def _ranks(self) -> Floats:
        """For each allowed stretch. One beside a better gains a little, for it may be unlucky."""
        own = self._leaders[self._allowed].mean(axis=1)
        best_near = np.lib.stride_tricks.sliding_window_view(np.pad(own, 1), 3).max(axis=1)
        return np.asarray(own + (best_near - own) / 4)

    def _fit(self, survey: Scored) -> tuple[tuple[Part, ...], Floats]:
        """The parts that explain most, and for each stretch an offset and a slope for each."""
        parts = OF_PROBABILITIES if self._bench.target.function.of_probabilities else OF_LOGITS
        errors, truths = survey.counted, noise.truths_in_ulps(self._bench, *survey[:2])
        relative = errors * noise.sides(truths, errors) / noise.heights(self._bench, truths)
        columns = np.column_stack(
            [np.ones(len(errors)), *errors_of(parts, np.abs(survey.x)), relative]
        ).reshape(len(self._allowed), -1, len(parts) + 2)
        own = np.pad(columns.mT @ columns, [(len(_WINDOW) // 2,) * 2, (0, 0), (0, 0)])
        moments = np.lib.stride_tricks.sliding_window_view(own, len(_WINDOW), axis=0) @ _WINDOW
        moments += 2 * np.eye(len(parts) + 2)  # a part with no error here gets no slope
        chosen = _forward_selection(moments, weights=self._ranks() ** 4 + 1e-9)
        slopes = np.zeros((len(_SIZES), len(chosen)))
        slopes[self._allowed] = np.linalg.solve(
            moments[:, chosen][:, :, chosen], moments[:, chosen, -1:]
        )[..., 0]
        return tuple(parts[column - 1] for column in chosen[1:]), slopes

    def _likeliest(
        self, stretches: Integers, parts: tuple[Part, ...], slopes: Floats, heat: Heat
    ) -> Floats:
        """For each stretch, the untried sizes that need least bad luck to set a record."""
        pools = [worst_in(each, parts, heat.stride) for each in _SIZES[stretches].tolist()]
        sizes, errors = map(np.stack, zip(*pools, strict=True))
        foretold = slopes[stretches, :1] + (slopes[stretches, None, 1:] @ errors)[:, 0]
        truths = noise.truths_in_ulps(self._bench, *self._inputs(stretches, sizes))
        truths, aim = truths.reshape(sizes.shape), self._record * _AMBITION
        # Aiming at a fraction makes a poor measure of a stretch, so the early heats do not.
        steps = noise.steps_beyond(aim, truths, np.sign(foretold)) if heat.stride == 1 else 0
        demands = (aim + steps) / noise.heights(self._bench, truths) - np.abs(foretold)
        tried = self._tried.setdefault(heat.stride, np.zeros((len(_SIZES), sizes.shape[1]), bool))
        demands[tried[stretches]] = np.inf
        least = np.argpartition(demands, heat.calls, axis=1)[:, : heat.calls]
        tried[stretches[:, None], least] = True
        return np.asarray(np.take_along_axis(sizes, least, axis=1))


def _forward_selection(moments: Floats, weights: Floats) -> list[int]:
    """The columns that best explain the last, in order. The first, a constant, is always in."""
    chosen, left = [0], moments
    while len(chosen) <= _MOST_PARTS:
        taken = left[:, chosen[-1]]
        left = left - taken[:, :, None] * taken[:, None, :] / taken[:, chosen[-1], None, None]
        explained = left[:, -1, :-1] ** 2 / np.maximum(left.diagonal(0, 1, 2)[:, :-1], 1e-9)
        # The root mean square, for a part may matter in one branch only.
        gains = np.sqrt(np.average((explained / moments[:, -1, -1:]) ** 2, 0, weights))
        if gains.max() < _WORTH:
            break
        chosen.append(int(gains.argmax()))
    return sorted(chosen)
