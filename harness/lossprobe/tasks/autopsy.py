"""Tasks that trace a dead worker back to single inputs."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossprobe.candidates.calling import BadOutput, Raised
from lossprobe.scoring.tally import Group, Point
from lossprobe.tasks.bench import Bench, Intercepted
from lossprobe.tasks.rows import row_point
from lossprobe.tasks.subject import Subject
from lossprobe.workers.pool import Task


@dataclass(frozen=True)
class Recall:
    """Runs a task again, up to its fatal call, and returns that call's inputs instead."""

    subject: Subject
    task: Task[Any]
    call: int

    def run(self) -> list[Point]:
        Bench.intercepted_call = self.call
        try:
            self.task.run()
        except Intercepted as inputs:
            return self._points(*inputs.args)
        finally:
            Bench.intercepted_call = None
        return []

    def _points(self, x: Any, z: Any = None) -> list[Point]:
        if z is None:
            return list(x)
        if x.ndim == 1:
            return [Point(*pair, np.nan, 0.0) for pair in zip(x.tolist(), z.tolist(), strict=True)]
        target = self.subject.target
        element = None if target.quantity == "value" else 0
        rows = zip(map(tuple, x.tolist()), map(tuple, z.tolist()), strict=True)
        return [row_point(Group(*each, element), target.function) for each in rows]


@dataclass(frozen=True)
class Walk:
    """Calls the candidate on one point after another. A death's call number names the point."""

    subject: Subject
    points: list[Point]

    def run(self) -> None:
        bench = Bench(self.subject)
        for point in self.points:
            with contextlib.suppress(Raised, BadOutput):
                bench.replay(point)
