"""Foretells a candidate's error within a stretch of inputs, from its library's errors.

An accurate loss has its worst error where all its roundings go one way, and the largest are those
of functions such as `exp` and `log`. A regression on a sample says how much each call counts.
"""

import numpy as np

from lossprobe.scoring.floats import Array, Floats, Integers
from lossprobe.tasks.searching.sites import PLACES, Site, powers_of, site_of
from lossprobe.tasks.searching.watching import Call

_BLOCK = 1 << 13
_MOST_CALLS = 16  # more than a sample can tell apart
# Tuned on tests/benchmarks/search_candidates.py.
_WORTH = 0.015  # the share of the error's variance that a call must explain: above chance
_DOUBT = 0.2  # what an unlikely drift costs, against the noise that nothing explains


def _fit(rows: Floats, values: Floats) -> Floats:
    """With a ridge, so that a row which hardly varies gets no slope."""
    return np.asarray(np.linalg.lstsq(rows @ rows.T + 2 * np.eye(len(rows)), rows @ values)[0])


class Forecast:
    def __init__(self, places: Integers, errors: Floats, calls: list[Call]) -> None:
        """`errors` are signed and relative, in units of 2^-24."""
        powers = powers_of(places)
        own = [(call, call.function.errors(call.arguments)) for call in calls[:_MOST_CALLS]]
        own = [(call, each) for call, each in own if np.isfinite(each * call.arguments).all()]
        rows = np.array([powers[0], *(each for _, each in own)])
        shares = (_fit(rows, errors) ** 2 * rows.var(axis=1) / (errors.var() + 1e-9))[1:]
        self.sites: list[Site] = []
        rows = powers[:0]
        for at in np.flatnonzero(shares > _WORTH):
            site, drifts = site_of(own[at][0], powers, rows)
            self.sites.append(site)
            rows = np.vstack([rows, own[at][1], drifts])
        rows = np.vstack([rows, powers[0]])
        slopes = _fit(rows, errors)
        self._slopes, self._offset = slopes[:-1].reshape(-1, 2).tolist(), slopes[-1]
        self._noise = float((errors - slopes @ rows).std())

    def shortlist(self, stride: int) -> Integers:
        """The distinct places at which some call is at its worst, of one argument in `stride`."""
        places = np.concatenate([site.weak_places(stride) for site in self.sites])
        places = np.sort(places.clip(0, PLACES - 1))  # several times as quick as np.unique
        return places.compress(np.diff(places, prepend=np.int32(-1)) > 0).astype(np.int64)

    def errors_at(self, places: Integers) -> Array:
        """The largest error that is likely at each place, with its sign."""
        blocks = (places[first : first + _BLOCK] for first in range(0, len(places), _BLOCK))
        highest, lowest = np.hstack([self._bounds(each) for each in blocks])
        return np.asarray(np.where(highest > -lowest, highest, lowest))

    def _bounds(self, places: Integers) -> Array:
        powers = powers_of(places)
        bounds = np.full((2, len(places)), self._offset, np.float32)
        earlier = np.zeros((2 * len(self.sites), len(places)), np.float32)
        for at, (site, (slope, lean)) in enumerate(zip(self.sites, self._slopes, strict=True)):
            errors, drifts = zip(*site.possibilities(powers, earlier[: 2 * at]), strict=True)
            # Only a line's drift is known well enough to pass on.
            earlier[2 * at], earlier[2 * at + 1] = errors[0], 0 if site.reach else drifts[0]
            if not site.reach:
                bounds += slope * errors[0] + lean * drifts[0]
                continue
            effects = slope * np.array(errors) + lean * np.array(drifts)
            doubt = _DOUBT * self._noise / (site.variance + 0.01)
            costs = doubt * np.square(drifts)
            bounds[0] += np.fmax.reduce(effects - costs)
            bounds[1] += np.fmin.reduce(effects + costs)
        return bounds
