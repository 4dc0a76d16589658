"""One call of a library function in a candidate's code, within a stretch of inputs.

A sample shows the call's argument as a curve through the stretch. The arithmetic that makes the
argument is neither known nor repeated: it shows only as a drift, a float or two from the curve.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.floats import Array, Floats
from lossprobe.tasks.searching.watching import Call
from lossprobe.tasks.searching.weak_spots import LibraryFunction, weak_spots

PLACES = 1 << 20
"""The inputs in a stretch."""
_TERMS = 7  # enough to follow exp(x) to a fraction of a float while |x| < 8
_ROUNDED_ONCE = 0.7  # floats of drift: half of one, and the error of the fit
# Tuned on tests/benchmarks/search_candidates.py.
_SHORTLIST = 1 / 90  # of a stretch; twice that if the argument is not a line
_MARGIN = 1.2  # a stretch holds wider drifts than its sample does
_FURTHEST = 2  # floats, to either side of where an argument is expected
_WIDEST = 64  # places for one weak spot


def powers_of(places: Array) -> Floats:
    """The rows of which a curve is a weighted sum."""
    powers = np.ones((_TERMS, len(places)))
    powers[1] = places * (2 / PLACES) - 1
    for at in range(2, _TERMS):
        np.multiply(powers[at - 1], powers[1], out=powers[at])
    return powers


_KNOTS = np.linspace(0, PLACES, 1025)
_KNOT_POWERS = powers_of(_KNOTS)


class Site(NamedTuple):
    function: LibraryFunction
    curve: Floats
    upstream: Array
    """How the argument follows the errors and drifts of the sites before it."""
    spacing: float
    """Of the argument's floats: the unit of what follows."""
    stray: float
    """How far the argument may lie from the curve."""
    reach: int
    """How far it may drift from where those sites put it. 0 if it is a line, rounded once."""
    variance: float
    """Of that drift."""

    def weak_places(self, stride: int) -> Array:
        """Those at which the argument may be one of the function's worst."""
        curve, blur = self.curve @ _KNOT_POWERS, 2 if self.reach else 1
        pace = np.ptp(curve) / PLACES
        # Scanning more than a few arguments for each place would cost more than it finds.
        coarsest = 2 ** np.floor(np.log2(pace * 1.001 / blur))
        step = float(max(np.spacing(np.float32(np.abs(curve).min())), coarsest))
        width = int(min(max(2 * self.stray * self.spacing, step) / pace + 0.9, _WIDEST))
        count = int(PLACES / stride * _SHORTLIST * blur / width)
        spots = weak_spots(self.function, curve.min(), curve.max(), step * stride, count)
        rising = slice(None, None, 1 if curve[0] < curve[-1] else -1)
        firsts = np.interp(spots, curve[rising], _KNOTS[rising]) - width / 2 + 1
        # In 32 bits, which sort twice as fast.
        return np.add.outer(np.arange(width, dtype=np.int32), firsts.astype(np.int32)).ravel()

    def possibilities(self, powers: Floats, earlier: Array) -> Iterator[tuple[Array, Array]]:
        """The function's error and the drift, for each argument within reach, nearest first."""
        expected = self.curve @ powers
        if len(self.upstream):
            expected += self.upstream @ earlier
        nearest = expected.astype(np.float32)
        rounding = (nearest - expected).astype(np.float32)
        onward = np.where(rounding * nearest < 0, np.int32(1), np.int32(-1))
        for step in sorted(range(min(1 - self.reach, 0), self.reach + 1), key=abs):
            argument = (nearest.view(np.int32) + step * onward).view(np.float32)
            yield self.function.errors(argument), (argument - nearest + rounding) / self.spacing


def site_of(call: Call, powers: Floats, earlier: Floats) -> tuple[Site, Floats]:
    """The site, and its sample's drifts. `earlier` has the errors and drifts of those before."""
    spacing = float(np.spacing(np.abs(call.arguments).max()))
    arguments = call.arguments.astype(np.float64) / spacing
    for rows in (powers[:2], np.vstack([powers, earlier])):
        slopes = np.linalg.lstsq(rows.T, arguments)[0]
        drifts = arguments - slopes @ rows
        furthest = np.abs(drifts).max()
        if is_line := len(rows) == 2 and furthest < _ROUNDED_ONCE:
            break
    curve = np.append(slopes, np.zeros(_TERMS))[:_TERMS]
    site = Site(
        call.function,
        curve * spacing,
        upstream=(slopes[_TERMS:] * spacing).astype(np.float32),
        spacing=spacing,
        stray=0.5 if is_line else np.abs(arguments - curve @ powers).max() * _MARGIN,
        reach=0 if is_line else min(int(furthest + 1.1), _FURTHEST),
        variance=float(drifts.var()),
    )
    return site, drifts
