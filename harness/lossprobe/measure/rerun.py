"""Tasks that trace a dead worker back to single inputs."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossprobe.calling.caller import BadOutput, Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator, Intercepted
from lossprobe.measure.row_search import row_point
from lossprobe.scoring.tally import Group, Point
from lossprobe.workers.pool import Task


@dataclass(frozen=True)
class Recall:
    """Runs a task again, up to its fatal call, and returns that call's inputs instead."""

    case: Case
    task: Task[Any]
    call: int

    def run(self) -> list[Point]:
        Evaluator.intercepted_call = self.call
        try:
            self.task.run()
        except Intercepted as inputs:
            return self._points(*inputs.args)
        finally:
            Evaluator.intercepted_call = None
        return []

    def _points(self, x: Any, z: Any = None) -> list[Point]:
        if z is None:
            return list(x)
        if x.ndim == 1:
            return [Point(*pair, np.nan, 0.0) for pair in zip(x.tolist(), z.tolist(), strict=True)]
        expected = self.case.expected
        element = None if expected.quantity == "value" else 0
        rows = zip(map(tuple, x.tolist()), map(tuple, z.tolist()), strict=True)
        return [row_point(Group(*each, element), expected.function) for each in rows]


@dataclass(frozen=True)
class Walk:
    """Calls the candidate on one point after another. A death's call number names the point."""

    case: Case
    points: list[Point]

    def run(self) -> None:
        evaluator = Evaluator(self.case)
        for point in self.points:
            with contextlib.suppress(Raised, BadOutput):
                evaluator.replay(point)
