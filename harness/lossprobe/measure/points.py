"""Single inputs from outside a plan: the one of `--at`, and stored witnesses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lossprobe.catalog.signature import ROLES
from lossprobe.config.witnesses import Given
from lossprobe.errors import LossprobeError
from lossprobe.inputs.tensors import shape_of, sizes_of
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import evaluator_for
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
        evaluator, example = evaluator_for(self.case), self.point.example
        if example.batch is None and not example.is_scalar:  # mpmath is slow on a long row
            evaluator.measure(example.block())
            return evaluator.finish()
        for point in self.case.points(example):
            evaluator.measure_alone(point._replace(layout=self.point.layout))
        return evaluator.tally


def given_point(case: Case, given: Given) -> Point:
    function, (at, layout, batch) = case.expected.function, given
    if function.whole:
        return case.point(_whole_example(case, at))
    if any(getattr(entries, "shape", None) is not None for entries in at):
        raise LossprobeError(f"--at takes no shapes for {function.name}")
    if len(at) == len(function.signature) and len(at[0]) != len(at[-1]):
        raise LossprobeError("--at needs as many labels as inputs")
    if len(at) == 2 == len(function.signature) and not all(0 <= label <= 1 for label in at[1]):
        raise LossprobeError("--at needs labels from 0 to 1")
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


def _whole_example(case: Case, at: Sequence[tuple[float, ...]]) -> Example:
    signature, arrays = case.expected.function.signature, []
    if len(at) != len(signature):
        raise LossprobeError(
            f"--at needs a part for each of {', '.join(one.name for one in signature)}"
        )
    for argument, entries in zip(signature, at, strict=True):
        shape = getattr(entries, "shape", None)
        shape = (len(entries),) * min(len(argument.axes), 1) if shape is None else shape
        if len(shape) != len(argument.axes) or math.prod(shape) % len(entries):
            raise LossprobeError(
                f"--at must give {argument} its shape and entries, as in 2x3:1 2 3 4 5 6"
            )
        array, (low, high) = np.resize(entries, shape), ROLES[argument.role].range
        if not ((low <= array) & (array <= high)).all() or (
            not argument.continuous and (array % 1).any()
        ):
            raise LossprobeError(f"--at gives {argument.name} values that no {argument.role} has")
        arrays.append(array if argument.role == "index" else snap(array, case.expected.format))
    example = Example.of(*arrays)
    sizes = sizes_of(signature, example.shapes)
    if any(
        shape_of(one, sizes) != shape for one, shape in zip(signature, example.shapes, strict=True)
    ):
        raise LossprobeError(f"--at has shapes that do not fit {' '.join(map(str, signature))}")
    return example


def applies(case: Case, point: Point) -> bool:
    labelled = not case.only_soft if point.label in (0, 1) else case.takes_soft
    return labelled and (case.reduces or not point.batched)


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
