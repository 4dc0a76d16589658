"""Errors and kinds for arrays of outputs: the compiled oracle, with mpmath checking on it."""

import random

import numpy as np

from lossprobe.oracle import kernels
from lossprobe.oracle.jit import Kernel
from lossprobe.oracle.lanes import WIDTH
from lossprobe.scoring import allowances
from lossprobe.scoring.example import Block, Example, coordinates, telltales
from lossprobe.scoring.expected import Expected
from lossprobe.scoring.floats import Array, Floats
from lossprobe.scoring.judge import Score, judge, without_value
from lossprobe.scoring.kinds import DOUBTFUL, Kind
from lossprobe.scoring.self_check import ORACLE_BOUND, check_score

Scores = tuple[Floats, Array]

_CONTENDERS = 4
_SELF_CHECKS = 24  # a task: about 2 ms


class Screen:
    """One task's use of the oracle.

    `appeals` bounds the doubtful points that go to mpmath. Beyond it they keep the oracle's
    score, and any that becomes a witness or a maximum is still recomputed.
    """

    def __init__(self, expected: Expected, appeals: int, self_checks: int = _SELF_CHECKS) -> None:
        self._expected, self._appeals, self._self_checks = expected, appeals, self_checks
        self._settings = kernels.settings(expected)
        self._random = random.Random(0)
        self.mpmath_points = 0

    def score(self, block: Block, got: Floats) -> Scores:
        """One for each output, in the order of `got.flat`."""
        if self._expected.function.compiled:
            return self.review(block, got, *self.unreviewed(block, got))
        scores = [self._judge(block, got, at)[1] for at in range(got.size)]
        kinds = np.array([score.kind for score in scores], np.uint8)
        return np.array([score.error for score in scores]), kinds

    def unreviewed(self, block: Block, got: Floats) -> Scores:
        """The compiled oracle's own word, which no tally takes as it is."""
        expected, (position, label) = self._expected, coordinates(self._expected.function, block)
        if not expected.function.rows:
            return self._run(kernels.elementwise_kernel(expected), position, label, got)
        x, labels = block
        leeway = allowances.to_pole(x, labels), allowances.of_rows(expected, x, labels)
        columns = x, labels, telltales(x), label, *leeway, got
        errors, kinds = self._run(kernels.rows_kernel(expected), *columns)
        blank = without_value(x)
        errors[blank] = 0
        kinds[blank] = np.where(np.isfinite(got[blank]), Kind.CAPPED, Kind.UNDEFINED)
        return errors.ravel(), kinds.ravel()

    def _run(self, kernel: Kernel, *columns: Floats) -> Scores:
        """Scores shaped like the last column. A kernel has an example in each lane."""
        arrays = [_whole_vectors(column.T) for column in columns]
        errors, kinds = np.empty(arrays[-1].shape), np.empty(arrays[-1].shape, np.uint8)
        kernel(self._settings, *map(np.ravel, arrays), errors.ravel(), kinds.ravel())
        return errors[..., : len(columns[0])].T, kinds[..., : len(columns[0])].T

    def _judge(self, block: Block, got: Array, at: int) -> tuple[Example, Score]:
        index, element = divmod(at, got.shape[1]) if got.ndim == 2 else (at, None)
        example = Example.at(block, index)
        return example, judge(self._expected, example, float(got.flat[at]), element)

    def review(self, block: Block, got: Array, errors: Floats, kinds: Array) -> Scores:
        """Checks a random sample of the oracle, and lets mpmath settle what it doubts."""
        if not len(kinds):
            return errors, kinds
        if block[0].ndim == 1:
            kinds[np.isinf(block[0])] |= DOUBTFUL  # its huge number is not always huge enough
        cost = 1 + block[0][0].size // 64
        checks = -(-self._self_checks // (2 * cost))  # half of those left, so later blocks get some
        checks = min(checks, len(kinds))
        self._self_checks -= checks
        doubtful = np.flatnonzero(kinds >= DOUBTFUL)
        # Points with no error to go by come first. A small error can only move the maximum.
        stakes = np.where(errors[doubtful] == 0, np.inf, errors[doubtful])
        weighty = int((stakes > min(self._expected.budget / 2, 1) - ORACLE_BOUND).sum())
        count = min(max(weighty, _CONTENDERS), self._appeals // cost)
        appealed = doubtful[np.argsort(-stakes, kind="stable")[:count]].tolist() if count else []
        self._appeals -= len(appealed) * cost
        self.mpmath_points += len(appealed)
        for at in [*(self._random.randrange(len(kinds)) for _ in range(checks)), *appealed]:
            example, score = self._judge(block, got, at)
            check_score(self._expected, example, int(kinds[at]), float(errors[at]), score)
            if kinds[at] >= DOUBTFUL:
                errors[at], kinds[at] = score.error, score.kind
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
