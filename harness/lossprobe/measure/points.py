"""Single inputs from outside a plan: the one of `--at`, and stored witnesses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lossprobe.config.witnesses import Given
from lossprobe.errors import LossprobeError
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator
from lossprobe.scoring.coverage import Labels
from lossprobe.scoring.example import BATCH_CLASSES, Example
from lossprobe.scoring.floats import snap
from lossprobe.scoring.tally import Layout, Point, Tally


@dataclass(frozen=True)
class OnePoint:
    case: Case
    point: Point
    points: int = 1

    def run(self) -> Tally:
        evaluator, example = Evaluator(self.case), self.point.example
        if example.batch is None and not example.is_scalar:  # mpmath is slow on a long row
            evaluator.measure(example.block())
            return evaluator.finish()
        for point in self.case.points(example):
            evaluator.measure_alone(point._replace(layout=self.point.layout))
        return evaluator.tally


def given_point(case: Case, given: Given) -> Point:
    function, (at, layout, batch) = case.expected.function, given
    if len(at) != len(function.signature):
        raise LossprobeError(
            f"--at must be {'X,Z' if function.labelled else 'X'} for {function.name}"
        )
    arrays = [snap(entries, case.expected.format) for entries in at]
    if ((arrays[0] < function.domain[0]) | (arrays[0] > function.domain[1])).any():
        raise LossprobeError(f"--at lies outside the domain of {function.name}")
    length = BATCH_CLASSES if batch else len(at[0])
    if batch and function.rows and len(at[0]) % length:
        raise LossprobeError(f"with --batch, --at takes rows of two classes for {function.name}")
    if not batch and function.rows != (length > 1):
        wanted = "a row of two or more" if function.rows else "one input"
        raise LossprobeError(f"--at takes {wanted} for {function.name}")
    block = [array.reshape(-1, length) if function.rows else array for array in arrays]
    items = [Example.at(block, index) for index in range(len(block[0]))]
    point = case.point(Example.batch_of(items, batch) if batch else items[0])
    return point._replace(layout=Layout(*layout or ())) if point.example.is_scalar else point


def applies(case: Case, point: Point) -> bool:
    return (case.takes_soft or point.label in (0, 1)) and (case.reduces or not point.batched)


def witness_tasks(labels: Labels, case: Case, witnesses: Sequence[Given]) -> Iterator[OnePoint]:
    """For inputs at which this result, or its like, failed before, if they are in scope."""
    for given in witnesses:
        try:
            point = given_point(case, given)
        except LossprobeError:
            continue  # it belongs to another function
        labelled = point.label in labels or (None in labels and 0 < point.label < 1)
        if labelled and case.allows(point) and applies(case, point):
            yield OnePoint(case, point)
