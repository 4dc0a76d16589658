"""Errors and kinds for arrays of outputs: the compiled oracle, with mpmath checking on it."""

import random
from collections.abc import Callable

import numpy as np

from lossprobe.oracle import kernels
from lossprobe.oracle.lanes import WIDTH
from lossprobe.scoring import allowances
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.judge import ORACLE_BOUND, Score, cross_examine, judge, without_value
from lossprobe.scoring.kinds import DOUBTFUL, Kind
from lossprobe.scoring.tally import Group

Scores = tuple[Floats, Array]

_CONTENDERS = 4
_SELF_CHECKS = 24  # a task: about 2 ms


class Screen:
    """One task's use of the oracle.

    `appeals` bounds the doubtful points that go to mpmath. Beyond it they keep the oracle's
    ruling, and any that becomes a witness or a maximum is still recomputed.
    """

    def __init__(self, expected: Expected, appeals: int, self_checks: int = _SELF_CHECKS) -> None:
        self._target, self._appeals, self._self_checks = expected, appeals, self_checks
        self._settings = kernels.settings(expected)
        self._random = random.Random(0)
        self.mpmath_points = 0

    def score(self, x: Floats, z: Floats, got: Floats) -> Scores:
        if not self._target.function.compiled:
            points = zip(x.tolist(), z.tolist(), got.tolist(), strict=True)
            rulings = [judge(self._target, *point) for point in points]
            kinds = np.array([each.kind for each in rulings], np.uint8)
            return np.array([each.error for each in rulings]), kinds
        return self.review(x, z, got, *self.unreviewed(x, z, got))

    def unreviewed(self, x: Floats, z: Floats, got: Floats) -> Scores:
        """The compiled oracle's own word: for steering a search, never for a tally."""
        inputs = [_whole_vectors(each) for each in (x, z, got)]
        errors, kinds = np.empty(len(inputs[0])), np.empty(len(inputs[0]), np.uint8)
        kernels.elementwise_kernel(self._target)(self._settings, *inputs, errors, kinds)
        return errors[: len(x)], kinds[: len(x)]

    def review(self, x: Array, z: Array, got: Array, errors: Floats, kinds: Array) -> Scores:
        def rule(at: int) -> tuple[object, Score]:
            point = float(x[at]), float(z[at]), float(got[at])
            return point, judge(self._target, *point)

        kinds[np.isinf(x)] |= DOUBTFUL  # the oracle's huge number is not always huge enough
        return self._review(rule, errors, kinds)

    def score_rows(self, x: Floats, labels: Floats, softness: Floats, got: Floats) -> Scores:
        """Flat scores, row by row: one a row for a value, one a class for a gradient."""
        sizes = np.where(np.isnan(x), -2, np.where(np.isinf(x), -1, np.abs(x)))
        telltales = x[np.arange(len(x)), np.where(x == 0, np.inf, sizes).argmin(axis=1)]
        leeway = allowances.to_pole(x, labels), allowances.of_rows(self._target, x, labels)
        inputs: list[Array] = [
            _whole_vectors(each.T) for each in (x, labels, telltales, softness, *leeway, got)
        ]
        errors, kinds = np.empty(inputs[-1].shape), np.empty(inputs[-1].shape, np.uint8)
        arrays = [*(each.ravel() for each in inputs), errors.ravel(), kinds.ravel()]
        kernels.rows_kernel(self._target)(self._settings, *arrays)

        def rule(at: int) -> tuple[object, Score]:
            row, element = divmod(at, x.shape[1]) if got.ndim == 2 else (at, None)
            group = Group(tuple(x[row].tolist()), tuple(labels[row].tolist()), element)
            return group, judge(self._target, 0.0, float(softness[row]), float(got.flat[at]), group)

        errors, kinds = errors[..., : len(x)].T, kinds[..., : len(x)].T
        blank = without_value(x)
        errors[blank] = 0
        kinds[blank] = np.where(np.isfinite(got[blank]), Kind.CAPPED, Kind.UNDEFINED)
        return self._review(rule, errors.ravel(), kinds.ravel(), cost=1 + x.shape[1] // 64)

    def _review(
        self,
        rule: Callable[[int], tuple[object, Score]],
        errors: Floats,
        kinds: Array,
        cost: int = 1,
    ) -> Scores:
        """Checks a random sample of the oracle, and lets mpmath settle what it doubts."""
        if not len(kinds):
            return errors, kinds
        checks = -(-self._self_checks // (2 * cost))  # half of those left, so later blocks get some
        checks = min(checks, len(kinds))
        self._self_checks -= checks
        doubtful = np.flatnonzero(kinds >= DOUBTFUL)
        # Points with no error to go by come first. A small error can only move the maximum.
        stakes = np.where(errors[doubtful] == 0, np.inf, errors[doubtful])
        weighty = int((stakes > min(self._target.budget / 2, 1) - ORACLE_BOUND).sum())
        count = min(max(weighty, _CONTENDERS), self._appeals // cost)
        appealed = doubtful[np.argsort(-stakes, kind="stable")[:count]].tolist() if count else []
        self._appeals -= len(appealed) * cost
        self.mpmath_points += len(appealed)
        for at in [*(self._random.randrange(len(kinds)) for _ in range(checks)), *appealed]:
            inputs, ruling = rule(at)
            cross_examine(self._target, inputs, int(kinds[at]), float(errors[at]), ruling)
            if kinds[at] >= DOUBTFUL:
                errors[at], kinds[at] = ruling.error, ruling.kind
        kinds[doubtful] %= DOUBTFUL
        return errors, kinds


def _whole_vectors(array: Floats) -> Floats:
    """Contiguous, with the last axis padded to a multiple of the vector width."""
    length = array.shape[-1]
    if length % WIDTH == 0:
        return np.require(array, np.float64, ["C", "W"])
    padded = np.zeros((*array.shape[:-1], length - length % WIDTH + WIDTH))
    padded[..., :length] = array
    return padded
