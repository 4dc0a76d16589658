"""The inputs that a search tries around the points that it has chosen to refine."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lossprobe.scoring.floats import Floats, Integers, from_ordinals, to_ordinals
from lossprobe.tasks import inputs
from lossprobe.tasks.bench import Bench
from lossprobe.tasks.searching import noise

BROOD = 16
# Tuned on TUNING and NEEDLES in tests/benchmarks/search_candidates.py.
_WIDEST, _WIDTHS = 3, 6  # a brood spreads over 2^-3 to 2^-9 of a binade
_NEAR = 0.05  # the share of broods that may close in to the next float
_SIFT = 8  # inputs drawn for each that is tried, where the error is noise
_AMBITION = 0.03  # of the record: the step beyond it that is most worth a call
_HEIGHT_POWER = 6
_IN_STEP = 0.6  # the share of broods that move by whole periods
_FEWEST_PERIODS = 64  # within a brood's reach, or it would meet the same inputs again
_SLOTS = 4194301  # a prime, so that binades do not share their slots in step


class Points(NamedTuple):
    x: Floats
    z: Floats
    errors: Floats

    def at(self, index: Integers) -> "Points":
        return Points(self.x[index], self.z[index], self.errors[index])


class Breeder:
    def __init__(self, bench: Bench, rng: np.random.Generator, label: float | None) -> None:
        """Without a label, labels move too."""
        self._bench, self._rng, self._soft = bench, rng, label is None
        # The rounding of x * z, and of x plus a larger term, repeats after this many floats. A
        # child that is a whole number of periods away inherits its parent's.
        self._period = 4 * Fraction(label or 0).limit_denominator(100).denominator
        self._format = bench.target.format
        self._tried = np.zeros(_SLOTS, bool)

    def prospects(self, ranked: Points) -> Floats:
        """Weights for parents. In noise, records are set where the truth is high in its binade."""
        if not noise.is_noise(self._bench, ranked.errors[0]):
            return np.ones(len(ranked.x))
        truths = noise.truths_in_ulps(self._bench, ranked.x, ranked.z)
        return noise.heights(self._bench, truths) ** _HEIGHT_POWER

    def children(self, parents: Points, record: float) -> tuple[Floats, Floats]:
        """`BROOD` for each parent, in the parents' order."""
        sifts = noise.is_noise(self._bench, record)
        size = BROOD * (_SIFT if sifts else 1)
        domain = np.clip(self._bench.subject.domain, -self._format.largest, self._format.largest)
        ordinals = self._scattered(parents.x, size, domain, share=1)
        x, z = from_ordinals(ordinals, self._format), np.repeat(parents.z, size)
        if self._soft:
            labels = self._format.smallest, inputs.listed_soft_labels(self._format)[0]
            z = from_ordinals(self._scattered(parents.z, size, labels, share=0.5), self._format)
        if not sifts:
            return x, z
        slots = ordinals - ordinals // _SLOTS * _SLOTS  # NumPy's % takes several times as long
        demands = self._demands(parents, x, z, record)
        # A parent's neighbours share most of its roundings, so each parent's are tried once.
        demands[:, :2] = np.inf
        demands[np.unique(parents.x, return_index=True)[1], :2] = -np.inf
        demands[self._tried[slots].reshape(demands.shape)] = np.inf
        least = np.argpartition(demands, BROOD, axis=1)[:, :BROOD]
        chosen = (least + size * np.arange(len(least))[:, None]).ravel()
        self._tried[slots[chosen]] = True
        return x[chosen], z[chosen]

    def _scattered(
        self, values: Floats, size: int, ends: np.typing.ArrayLike, share: float
    ) -> Integers:
        """`size` ordinals around each value, its neighbours first. Only a `share` of them move."""
        rng, format, count = self._rng, self._format, len(values)
        span = np.where(rng.random(count) < _NEAR, format.precision - 1 - _WIDEST, _WIDTHS)
        reach = np.exp2(format.precision - 1 - _WIDEST - rng.random(count) * span)
        reach = np.maximum(reach, size) * (rng.random(count) < share)
        moves = rng.random((count, size))
        in_step = (rng.random(count) < _IN_STEP) & (reach > _FEWEST_PERIODS * self._period)
        units = np.where(in_step, self._period, 1.0)[:, None]
        moves -= 0.5
        moves *= 2 * reach[:, None] / units
        np.rint(moves, out=moves)
        moves *= units
        moves[:, :2] = np.sign(reach[:, None]) * [-1, 1]
        ordinals = to_ordinals(values, format)[:, None] + moves.astype(np.int64)
        return np.asarray(np.clip(ordinals.ravel(), *to_ordinals(ends, format)))

    def _demands(self, parents: Points, x: Floats, z: Floats, record: float) -> Floats:
        """How much bad luck in rounding each child needs to set a record, a row for each brood."""
        # A child is taken to err to the same side as its parent.
        sides = noise.sides(noise.truths_in_ulps(self._bench, parents.x, parents.z), parents.errors)
        truths = np.maximum(noise.truths_in_ulps(self._bench, x, z), 1).reshape(len(sides), -1)
        steps = noise.steps_beyond(record, truths, sides[:, None])
        handicaps = np.square(truths.max(axis=1, keepdims=True) / truths)
        return np.asarray((record + steps) * handicaps - _AMBITION * record * np.log(steps + 0.01))
