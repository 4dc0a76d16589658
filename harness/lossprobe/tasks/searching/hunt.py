"""The search for the few float32 inputs at which rounding noise is at its worst.

A survey finds the loudest stretches of inputs, and a watched sample of each gives it a forecast.
Each heat then takes the stretches that have done worst so far, and tries their best prospects.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.floats import Floats, Integers
from lossprobe.tasks.bench import Bench, Scored
from lossprobe.tasks.searching import noise
from lossprobe.tasks.searching.forecast import Forecast
from lossprobe.tasks.searching.prospects import Prospects
from lossprobe.tasks.searching.sites import PLACES
from lossprobe.tasks.searching.watching import Call, library_calls


class Heat(NamedTuple):
    stretches: int
    stride: int
    """One argument in this many is looked at."""
    points: int
    """For each stretch."""


# A stretch is every float32 of 1/8 of a binade. Below 1/4 they stay as wide as there, since `exp`
# cannot tell finer sizes apart.
_STARTS = np.append(np.arange(8) / 32, np.outer(2.0 ** np.arange(-2, 7), 1 + np.arange(8) / 8))
_EDGES = np.concatenate([[-128], -_STARTS[:0:-1], _STARTS, [128]])
_STRETCHES = len(_EDGES) - 1

# Tuned on tests/benchmarks/search_candidates.py.
_SURVEYED, _SAMPLED = 48, 160
_HEATS = (Heat(36, 15, 384), Heat(18, 1, 1536), Heat(8, 1, 3584))
_LEADERS = 4  # the errors by whose mean a stretch is ranked
_AIM = 1.03  # of the record: less is not worth aiming for

_MOST_POINTS = (
    (_STRETCHES + 1) * _SURVEYED
    + _HEATS[0].stretches * 2 * _SAMPLED
    + sum(each.stretches * each.points for each in _HEATS)
)
_FEWEST_POINTS = _MOST_POINTS // 4  # or the survey would rest on too few


class Hunt:
    def __init__(self, bench: Bench, rng: np.random.Generator, label: float, record: float) -> None:
        self._bench, self._rng, self._label, self._record = bench, rng, label, record
        self._leaders = np.zeros((_STRETCHES, _LEADERS))
        self._forecasts: dict[int, Forecast] = {}
        self._prospects: dict[tuple[int, int], Prospects] = {}
        self.spent = 0
        """The points given to the candidate. The watched ones are in no result."""

    def run(self, points: int) -> Iterator[Scored]:
        """Takes at most `points`, and none where it has nothing to offer."""
        low, high = self._bench.subject.domain
        allowed = np.flatnonzero((_EDGES[:-1] >= low) & (_EDGES[1:] <= high))
        suits = (self._bench.caller.adapter.name, self._bench.target.format.bits) == ("numpy", 32)
        if points < _FEWEST_POINTS or not (suits and len(allowed) and self._is_noise()):
            return
        effort = min(points / _MOST_POINTS, 1)
        places = self._anywhere(len(allowed), int(_SURVEYED * effort))
        yield (survey := self._measure(allowed, places))
        order = self._by_loudness(allowed, places, survey)
        if not self._is_noise() or not self._watch(allowed[order[0]], places[order[0]]):
            return
        yield self._sample(allowed[order[: int(_HEATS[0].stretches * effort)]])
        for usual in _HEATS:
            if not self._forecasts or not self._is_noise():
                return
            heat = usual._replace(points=int(usual.points * effort))
            stretches = self._leading()[: heat.stretches]
            chosen = [self._likeliest(each, heat) for each in stretches.tolist()]
            yield self._measure(stretches, np.array(chosen))

    def _is_noise(self) -> bool:
        return noise.is_noise(self._bench, self._record)

    def _anywhere(self, stretches: int, count: int) -> Integers:
        return self._rng.integers(0, PLACES, (stretches, count))

    def _inputs(self, stretches: Integers | int, places: Integers) -> tuple[Floats, Floats]:
        first, end = _EDGES[stretches, None], _EDGES[stretches + 1, None]
        return (first + (end - first) / PLACES * places).ravel(), np.full(places.size, self._label)

    def _truths(self, stretches: Integers | int, places: Integers) -> tuple[Floats, Floats]:
        truths = noise.truths_in_ulps(self._bench, *self._inputs(stretches, places))
        truths = truths.reshape(places.shape)
        return truths, noise.heights(self._bench, truths)

    def _measure(self, stretches: Integers, places: Integers) -> Scored:
        scored = self._bench.measure(*self._inputs(stretches, places), fair=False)
        errors = np.hstack([self._leaders[stretches], scored.counted.reshape(places.shape)])
        self._leaders[stretches] = np.sort(errors, axis=1)[:, -_LEADERS:]
        self._record = max(self._record, errors.max())
        self.spent += places.size
        return scored

    def _watch(self, stretch: int, places: Integers) -> list[Call]:
        """A stretch at a time, since code that masks its input may treat each differently."""
        x, z = self._inputs(stretch, places)
        if self._bench.subject.off_limits(x, z).any():
            return []
        self.spent += len(x)
        return library_calls(self._bench, x, z)

    def _by_loudness(self, stretches: Integers, places: Integers, survey: Scored) -> Integers:
        """Relative errors change slowly, so neighbours steady each other. Heights jump."""
        _, heights = self._truths(stretches, places)
        own = np.mean((survey.counted.reshape(places.shape) / heights) ** 4, axis=1) ** 0.25
        steadied = np.convolve(np.pad(own, 1, "edge"), [1, 2, 1], "valid")
        return np.argsort(-steadied * heights.max(axis=1), kind="stable")

    def _sample(self, stretches: Integers) -> Scored:
        places = self._anywhere(len(stretches), _SAMPLED)
        sample = self._measure(stretches, places)
        truths, heights = self._truths(stretches, places)
        errors = sample.counted.reshape(places.shape)
        relative = errors * noise.sides(truths, errors) / heights
        for stretch, sampled, own in zip(stretches.tolist(), places, relative, strict=True):
            if (forecast := Forecast(sampled, own, self._watch(stretch, sampled))).sites:
                self._forecasts[stretch] = forecast
        return sample

    def _leading(self) -> Integers:
        """Those with a forecast. One beside a better gains, for it may have been unlucky."""
        own, stretches = self._leaders.mean(axis=1), np.array(list(self._forecasts))
        ranks = own + np.lib.stride_tricks.sliding_window_view(np.pad(own, 1), 3).max(axis=1)
        return stretches[np.argsort(-ranks[stretches], kind="stable")]

    def _likeliest(self, stretch: int, heat: Heat) -> Integers:
        key, aim = (stretch, heat.stride), self._record * _AIM
        if key in self._prospects:
            self._prospects[key].fill_in(aim)
        else:
            forecast, fewest = self._forecasts[stretch], 4 * heat.points
            places = forecast.shortlist(heat.stride)
            places = np.append(places, self._anywhere(1, max(fewest - len(places), 0)))
            truths = functools.partial(self._truths, stretch)
            self._prospects[key] = Prospects(forecast, truths, places, fewest)
        # The first heat compares stretches, and aiming at a fraction of an ULP would blur that.
        return self._prospects[key].take(heat.points, aim, fractions=heat.stride == 1)
