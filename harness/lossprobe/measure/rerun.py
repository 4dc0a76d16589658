"""Tasks that trace a crash or a hang back to single inputs."""

import contextlib
from dataclasses import dataclass
from typing import Any

from lossprobe.calling.caller import BadOutput, Raised
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator, Intercepted, evaluator_for
from lossprobe.scoring.example import Example
from lossprobe.scoring.tally import Point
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
        except Intercepted as call:
            (inputs,) = call.args
            if isinstance(inputs, Point):
                return [inputs]
            examples = (Example.at(inputs, index) for index in range(len(inputs[0])))
            return [self.case.points(example)[0] for example in examples]
        finally:
            Evaluator.intercepted_call = None
        return []


@dataclass(frozen=True)
class Walk:
    """Calls the candidate on one point after another. A failure's call number names the point."""

    case: Case
    points: list[Point]

    def run(self) -> None:
        evaluator = evaluator_for(self.case)
        for point in self.points:
            with contextlib.suppress(Raised, BadOutput):
                evaluator.output_at(point)
