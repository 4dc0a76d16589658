"""The inputs of one stretch that are worth a call, and the order in which to try them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.floats import Array, Floats, Integers
from lossprobe.tasks.searching import noise
from lossprobe.tasks.searching.forecast import Forecast
from lossprobe.tasks.searching.sites import PLACES

# Tuned on tests/benchmarks/search_candidates.py.
_TALL = 0.8  # of the greatest height: below it, no record is set
_PATCH, _VOTERS = 1 << 14, 256  # the places filled in, and the best prospects, which choose them

Truths = Callable[[Integers], tuple[Floats, Floats]]
"""At the given places: the truths in ULPs, and their heights."""


class _Table(NamedTuple):
    places: Integers
    truths: Floats
    heights: Floats
    foretold: Array
    tried: Array


class Prospects:
    def __init__(self, forecast: Forecast, truths: Truths, places: Integers, fewest: int) -> None:
        """Keeps at least `fewest` of the places."""
        self._forecast, self._truths = forecast, truths
        self._table = self._tabled(places, fewest)

    def take(self, count: int, aim: float, fractions: bool) -> Integers:
        """The untried places that need least bad luck to reach an error of `aim`."""
        table = self._table
        steps = noise.steps_beyond(aim, table.truths, np.sign(table.foretold)) if fractions else 0
        demands = np.where(table.tried, np.inf, self._demands(aim + steps))
        least = np.argpartition(demands, count - 1)[:count]
        table.tried[least] = True
        return table.places[least]

    def fill_in(self, aim: float) -> None:
        """Adds every place of the patch where the best prospects are thickest.

        Errors have slow parts too. Where those of several calls agree, a record may be set with no
        one call at its worst.
        """
        best = np.sort(self._table.places[np.argpartition(self._demands(aim), _VOTERS)[:_VOTERS]])
        first = best[(np.searchsorted(best, best + _PATCH) - np.arange(_VOTERS)).argmax()]
        fresh = np.ones(PLACES, bool)
        fresh[self._table.places] = False
        if len(places := first + np.flatnonzero(fresh[first : first + _PATCH])):
            tables = self._table, self._tabled(places, 1)
            self._table = _Table(*map(np.concatenate, zip(*tables, strict=True)))

    def _demands(self, aims: Floats | float) -> Floats:
        return np.asarray(aims / self._table.heights - np.abs(self._table.foretold))

    def _tabled(self, places: Integers, fewest: int) -> _Table:
        truths, heights = self._truths(places)
        tall = np.flatnonzero(heights >= _TALL * heights.max())
        if fewest <= len(tall) < len(places):
            places, truths, heights = places[tall], truths[tall], heights[tall]
        foretold = self._forecast.errors_at(places)
        return _Table(places, truths, heights, foretold, np.zeros(len(places), bool))
