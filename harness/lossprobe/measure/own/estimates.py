"""The compiled oracle's word on a formula: its balls, carried over kinks and undefined points."""

from typing import NamedTuple

import numpy as np

from lossprobe.catalog.signature import ROLES, UNIT
from lossprobe.measure.own.formulas import Formulas, View
from lossprobe.oracle.program import Balls
from lossprobe.scoring.floats import Array, Floats, Integers
from lossprobe_references.formats import Format
from lossprobe_reports.model import MATERIAL_SHARE

_SAME_LIMIT = 2.0**-24
_DIFFERENCE = 2.0**-12  # of the rounding of an input: small enough to give its slope
_BELOW_FLOORS = 2.0**-24  # times a step, it is under a norm's floor of 1e-12
_MOST_COLUMNS, _SIGN_PATTERNS = 256, 16
_MOST_ENTRIES = 1 << 18  # of one run of the oracle
_SLOPE_ROUNDINGS = 8  # of float32 at the most, so that it matters only for inputs under 5e-4


class Estimate(NamedTuple):
    """For each example and output."""

    balls: Balls
    width: Floats
    """Half the distance between the slopes on the two sides of a kink."""
    plain: Array
    """For each example, whether it has no kink and needed no limit."""


class Estimator:
    def __init__(self, formulas: Formulas, view: View, format: Format) -> None:
        self._program, self._inputs, self._format = (
            formulas.program(view.graph),
            view.inputs,
            format,
        )
        self._order, roles = formulas.order, formulas.roles
        self._whole = formulas.is_whole
        self._predicted = np.isin(view.arguments, roles.predictions)
        self._continuous = np.isin(view.arguments, roles.continuous)
        arguments = [formulas.signature[at] for at in range(len(view.graph.inputs))]
        self._ends = np.array([ROLES[one.role].range for one in arguments])[view.arguments].T
        self._soft = (
            np.array([one.range == UNIT for one in arguments])[view.arguments] & ~self._predicted
        )
        self._directions = np.random.default_rng(0).uniform(1, 2, len(view.arguments))
        self._directions[1::2] *= -1

    def _moved(self, rows: Integers, movable: Array, size: float, scaled: bool = True) -> Balls:
        """In one direction for all examples, except where that would leave a role's range."""
        inputs, (low, high) = self._inputs[rows], self._ends
        steps = (
            self._directions * size * np.where((inputs == 0) | np.isinf(inputs), 1, np.abs(inputs))
        )
        steps = np.where(
            inputs <= low, np.abs(steps), np.where(inputs >= high, -np.abs(steps), steps)
        )
        return self._program.run(inputs, steps * movable)["outputs"]

    def estimate(self) -> Estimate:
        marks = self._program.run(self._inputs)
        balls, width = marks["outputs"], np.zeros(marks["outputs"].head.shape)
        plain = np.ones(len(self._inputs), bool)
        if self._order and len(rows := np.flatnonzero(marks["kinks"].may_be_zero.any(axis=1))):
            self._span_kinks(balls, width, rows)
            plain[rows] = False
        for movable in (self._predicted, self._continuous):
            if len(rows := np.flatnonzero((balls.radius == np.inf).any(axis=1))):
                self._take_limits(balls, rows, movable)
                plain[rows] = False
        return Estimate(balls, width, plain)

    def _span_kinks(self, balls: Balls, width: Floats, rows: Integers) -> None:
        size = 2.0 ** -(self._format.precision + 12)
        above, below = (self._moved(rows, self._predicted, way * size) for way in (1, -1))
        low, high = np.minimum(above.head, below.head), np.maximum(above.head, below.head)
        # Only at a true kink: where the sides agree, the choice at the tie may be the fault.
        parts = (high - low > MATERIAL_SHARE).any(axis=1, keepdims=True) & balls.valid[rows]
        tie = np.where(parts, balls.head[rows], low)
        low, high = np.minimum(low, tie), np.maximum(high, tie)
        balls.head[rows], width[rows] = (low + high) / 2, (high - low) / 2
        balls.tail[rows] = np.where(low == high, above.tail, 0)
        # A slope that is steep so near its kink may have no bound there.
        steep = np.maximum(-low, high) > size**-0.25
        balls.radius[rows] = np.where(steep & (high - low > 1), np.nan, above.radius + below.radius)

    def between_sides(self, rows: Integers, columns: Integers, got: Floats) -> Array:
        """Whether each slope lies between those on the two sides of its own input.

        Where several inputs tie, one direction for all of them shows only some of the slopes.
        """
        inputs, size = self._inputs[rows], 2.0 ** -(self._format.precision + 12)
        own = np.arange(len(rows)), np.flatnonzero(self._predicted)[columns]

        def slope(share: float) -> Floats:
            steps = np.zeros(inputs.shape)
            steps[own] = share * np.where(inputs[own] == 0, _BELOW_FLOORS, np.abs(inputs[own]))
            head, _, radius = self._program.run(inputs, steps)["outputs"].at((own[0], columns))
            return np.where(radius < size * np.maximum(1, np.abs(head)), head, np.nan)

        # A slope that still changes so near its kink may have no bound there.
        pairs = ((slope(way * size), slope(way * size / 16)) for way in (1, -1))
        ends = [
            np.where(np.isclose(far, near, 0.01, size**0.5), near, np.nan) for far, near in pairs
        ]
        slack = MATERIAL_SHARE / 2 * np.maximum(1, np.abs(got))
        return np.asarray((got >= np.fmin(*ends) - slack) & (got <= np.fmax(*ends) + slack))

    def _take_limits(self, balls: Balls, rows: Integers, movable: Array) -> None:
        far, near = (self._moved(rows, movable, size) for size in (2.0**-80, -(2.0**-160)))
        gap = np.abs(far.head - near.head) + far.radius + near.radius
        apart = np.abs(far.head - near.head) > 2 * (
            far.radius + near.radius
        ) + 2.0**-10 * np.maximum(1, np.abs(far.head))
        none = (apart & far.valid & near.valid) | ((far.radius == np.inf) & (near.radius == np.inf))
        radius = np.where(
            gap <= _SAME_LIMIT * np.maximum(1, np.abs(near.head)),
            gap,
            np.where(none, np.inf, np.nan),
        )
        # Along one direction a bounded formula settles, even if each direction has its own limit.
        ahead = self._moved(rows, movable, 2.0**-160)
        rise = np.abs(ahead.head) - np.abs(far.head)
        diverges = (rise > _SAME_LIMIT * np.maximum(1, np.abs(far.head))) & far.valid & ahead.valid
        diverges &= rise > 2 * (far.radius + ahead.radius)
        diverges &= (near.radius == np.inf) | (near.head / far.head > 1)
        limits = (
            np.where(diverges, np.copysign(np.inf, far.head), near.head),
            np.where(diverges, 0, near.tail),
            np.where(diverges, 0, radius),
        )
        undefined = balls.radius[rows] == np.inf
        for part, limit in zip(balls, limits, strict=True):
            part[rows] = np.where(undefined, limit, part[rows])

    def allowances(self, rows: Integers, got: Floats) -> Floats:
        """For these examples, the error that rounding explains.

        That is what rounding each input once can do, as in `scoring.allowances`. Where rounding
        may take a comparison either way, it is anything that either way gives.
        """
        inputs, format = self._inputs[rows], self._format
        half_ulp, marks = 2.0**-format.precision, self._program.run(inputs)
        roundings = half_ulp * np.maximum(np.abs(inputs), format.smallest_normal)
        roundings = np.where(self._soft, np.where(inputs < 0.5, 2, -2) * half_ulp, roundings)
        roundings[(inputs == 0) | (inputs == 1) | np.isinf(inputs)] = 0
        usual, total = marks["outputs"], np.zeros(got.shape)
        varied = self._continuous & roundings.any(axis=0)
        # For many inputs, the sum of n effects is at most sqrt(n) times their root sum of squares,
        # which is the root mean square of the effect of random signs.
        sampled = self._continuous.sum() > _MOST_COLUMNS
        patterns = (
            np.random.default_rng(0).choice([-1.0, 1.0], (_SIGN_PATTERNS, len(varied))) * varied
            if sampled
            else np.flatnonzero(varied)[:, None] == np.arange(len(varied))
        )
        # Several at once, or a few examples would leave most vector lanes empty.
        together = max(_MOST_ENTRIES // max(inputs.size, got.size), 1)
        for first in range(0, len(patterns), together):
            steps = roundings * patterns[first : first + together, None] * _DIFFERENCE
            repeated = np.tile(inputs, (len(steps), 1))
            ran = self._program.run(repeated, steps.reshape(repeated.shape))["outputs"]
            moved = Balls(*(part.reshape(len(steps), *got.shape) for part in ran))
            changes = np.abs((moved.head - usual.head) + (moved.tail - usual.tail))
            for change in np.where(moved.valid & usual.valid, changes, 0) / _DIFFERENCE:
                total = np.hypot(total, change) if sampled else total + change
        total *= np.sqrt(varied.sum() / _SIGN_PATTERNS) if sampled else 1
        sizes = np.abs(inputs[:, self._predicted])
        if self._order and self._whole and sizes.shape == total.shape:
            # Near a tiny input, a slope is made of terms of size 1 / input, as in a normalisation.
            total += _SLOPE_ROUNDINGS * min(half_ulp, 2.0**-24) / np.where(sizes > 0, sizes, np.inf)
        if marks["kinks"].head.size:
            rough = self._program.run(inputs, None, 2 * half_ulp)
            tied = (marks["kinks"].head == 0) & (marks["kinks"].radius == 0)
            close = (rough["kinks"].may_be_zero & ~tied).any(axis=1, keepdims=True)
            either = rough["outputs"]
            reach = np.where(either.valid, np.abs(either.head - usual.head) + either.radius, np.inf)
            total = np.where(close, np.maximum(total, reach), total)
        return total

    @property
    def cost_of_allowance(self) -> int:
        """In evaluations."""
        return min(int(self._continuous.sum()), _MOST_COLUMNS) + 2
