"""A kind for each output of a large call, and the sums that give the effect on the batch."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lossprobe.inputs.cuts import Cut
from lossprobe.oracle.arrays import NEAR_HUGE, Ball
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats, ulps_of
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.rating import Misses, rate
from lossprobe_references.formats import ERROR_CAP
from lossprobe_reports.model import MATERIAL_SHARE

_STRETCH = 1 << 14
_KEPT = 3  # outputs of each kind
_LARGEST_MEAN = 64  # of a longer one, a float16 gradient is subnormal whatever the formula


class Output(NamedTuple):
    """One number that a call gave."""

    error: float
    element: int
    got: float
    truth: float
    cut: Cut = {}  # noqa: RUF012 (never changed)
    """The part of the batch that the call was on."""


@dataclass
class Scores:
    """All that is kept of one quantity of a call."""

    counts: Counter[Kind] = field(default_factory=Counter)
    worst: dict[Kind, list[Output]] = field(default_factory=dict)
    squares: Floats = field(default_factory=lambda: np.zeros(2))
    """The sums of squares of the errors and of the truths, over outputs that have both."""

    def keep(self, kind: Kind, outputs: Sequence[Output]) -> None:
        every = [*self.worst.get(kind, ()), *outputs]
        self.worst[kind] = sorted(every, key=lambda output: -output.error)[:_KEPT]

    def absorb(self, other: Scores, cut: Cut, share: float) -> None:
        """`share` is what the whole call scales that part by."""
        self.counts += other.counts
        self.squares += other.squares * share**2
        for kind, outputs in other.worst.items():
            scaled = (
                one._replace(got=one.got * share, truth=one.truth * share, cut=cut)
                for one in outputs
            )
            self.keep(kind, [*scaled])


def score(
    expected: Expected,
    got: Array,
    truth: Ball,
    neighbours: Callable[[], Sequence[Ball]],
    divisor: float = 1,
) -> Scores:
    """`divisor` is what a mean has divided a gradient by. `neighbours` are slow, so are seldom
    asked for.
    """
    scores, radius = Scores(), np.broadcast_to(truth.reach, got.shape)
    divisor = min(divisor, _LARGEST_MEAN) if expected.format.name == "float16" else divisor
    for first in range(0, len(got), _STRETCH):
        part = slice(first, first + _STRETCH)
        own, mid, slack = got[part].astype(np.float64), truth.mid[part], 2 * radius[part]
        miss, ulps = np.abs(own - mid), ulps_of(mid, expected.format)
        most, errors = miss + slack, np.fmin(np.maximum(miss - slack, 0) / ulps, ERROR_CAP)
        kinds = np.where(most > expected.budget * ulps, Kind.HARMLESS, Kind.OK).astype(np.uint8)
        lost = errors > expected.budget
        kinds[lost] = Kind.LOST_DIGITS
        if expected.flushes:
            flushed = miss < expected.format.smallest_normal
            kinds[lost & flushed] = Kind.FLUSH_TO_ZERO
        if len(at := np.flatnonzero(~(most * divisor < MATERIAL_SHARE) & ~(most <= ulps))):
            near = lambda at=first + at: [_at(ball, at) for ball in neighbours()]  # noqa: E731
            kinds[at] = _gravely(expected, own[at], Ball(mid[at], slack[at]), near, divisor)
            known = np.isfinite(most) & (np.abs(mid) < NEAR_HUGE) & (kinds != Kind.UNDECIDED)
            errors, miss = np.where(known, errors, 0), np.where(known, miss, 0)
            mid = np.where(np.isfinite(slack) & (kinds != Kind.UNDECIDED), mid, np.nan)
            scores.squares += miss @ miss, mid[known] @ mid[known]
        else:
            scores.squares += miss @ miss, mid @ mid
        for code in np.flatnonzero(counts := np.bincount(kinds)).tolist():
            scores.counts[Kind(code)] += int(counts[code])
            ranks = np.where(kinds == code, errors, -1)
            unanswered = code in (Kind.NAN, Kind.OVERFLOW)
            chosen = np.flatnonzero(ranks >= 0)[:_KEPT] if unanswered else [ranks.argmax()]
            outputs = [
                Output(float(errors[at]), first + int(at), float(own[at]), float(mid[at]))
                for at in chosen
            ]
            scores.keep(Kind(code), outputs)
    return scores


def _at(ball: Ball, index: Array) -> Ball:
    return Ball(ball.mid[index], np.broadcast_to(ball.reach, ball.mid.shape)[index])


def _gravely(
    expected: Expected,
    got: Floats,
    truth: Ball,
    neighbours: Callable[[], Sequence[Ball]],
    divisor: float,
) -> Array:
    """The kinds of outputs that may be harmful. Doubt is never a pass."""
    format, mid = expected.format, truth.mid
    valid, miss, ulps = truth.radius < np.inf, np.abs(got - mid), ulps_of(mid, format)
    beyond = np.abs(mid) > min(format.largest * (1 + 2.0**-format.precision), NEAR_HUGE)
    nearest, ones = np.where(beyond, mid * np.inf, mid), np.ones(len(got))

    def rated(miss: Floats, allowance: Floats | float) -> Array:
        misses = Misses(ones, ones, got, nearest, miss, np.fmin(miss / ulps, ERROR_CAP))
        return rate(expected, misses, allowance, divisor)

    least, most = np.maximum(miss - truth.radius, 0), miss + truth.radius
    best, worst = rated(least, 0), rated(most, 0)
    if (np.isfinite(got) & ((worst == Kind.WRONG_VALUE) | ~valid)).any():
        near = neighbours()
        moves = [np.where(ball.radius < np.inf, np.abs(ball.mid - mid), 0) for ball in near]
        allowance = np.max([0 * ones, *moves], axis=0)
        best, worst = rated(least, allowance), rated(most, allowance)
        if near:  # at a kink, any slope between those on its sides is right
            between = np.min([ball.mid + ball.radius for ball in near], axis=0) <= got
            between &= got <= np.max([ball.mid - ball.radius for ball in near], axis=0)
            between &= ~valid | (worst == Kind.WRONG_VALUE)
            best[between], worst[between], valid = Kind.HARMLESS, Kind.HARMLESS, valid | between
    doubt = np.where(worst == Kind.WRONG_VALUE, Kind.UNDECIDED, Kind.HARMLESS)
    kinds = np.where(valid, np.where(best == worst, best, doubt), Kind.UNDECIDED)
    kinds = np.where(np.isinf(got) & ~(valid & (got == nearest)), Kind.OVERFLOW, kinds)
    return np.where(np.isnan(got), Kind.NAN, kinds)
