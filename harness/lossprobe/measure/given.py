"""Inputs that the user supplies: a slice of an `--inputs` file, or the one point of `--at`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lossprobe.errors import LossprobeError
from lossprobe.measure.batches import gradient_points
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, Evaluator
from lossprobe.measure.row_search import measure_rows
from lossprobe.scoring.floats import Array, Floats, snap
from lossprobe.scoring.tally import Point, Tally


@dataclass(frozen=True)
class Stored:
    """An array in a .npy file, or one field or column of it."""

    path: Path
    part: str | int | None = None

    def open(self) -> Array:
        array: Array = np.load(self.path, mmap_mode="r", allow_pickle=False)
        if self.part is None:
            return array
        return array[self.part] if isinstance(self.part, str) else array[:, self.part]


@dataclass(frozen=True)
class Replay:
    case: Case
    name: str
    inputs: Stored
    labels: Stored | float
    first: int
    points: int
    """Elements, or rows."""

    def run(self) -> Tally:
        evaluator, inputs = Evaluator(self.case), self.inputs.open()
        function, format = evaluator.expected.function, evaluator.expected.format
        width = inputs.shape[-1] if function.rows else 1
        size, end = max(BLOCK // width, 1), self.first + self.points
        evaluator.row_count = min(size, self.points)
        for start in range(self.first, end, size):
            stop = min(start + size, end)
            x = np.array(inputs.flat[start * width : stop * width], np.float64)
            self._require(x, *function.domain, "input", start * width, nan_allowed=True)
            z = self._labels(start, stop, width, inputs.size)
            if function.rows:
                measure_rows(
                    evaluator,
                    snap(x, format).reshape(-1, width),
                    snap(z, format).reshape(-1, width),
                )
            else:
                evaluator.measure(snap(x, format), snap(z, format))
        return evaluator.finish()

    def _labels(self, start: int, stop: int, width: int, entries: int) -> Floats:
        if not isinstance(self.labels, Stored):
            return np.full(stop - start, self.labels)
        stored = self.labels.open()
        if stored.size == entries:
            z = np.array(stored.flat[start * width : stop * width], np.float64)
            self._require(z, 0, 1, "label", start * width)
            return z
        indices = np.array(stored.flat[start:stop], np.float64)
        self._require(
            np.where(indices % 1 == 0, indices, np.nan), 0, width - 1, "class index", start
        )
        return np.asarray(indices[:, None] == np.arange(width), np.float64)

    def _require(
        self,
        values: Floats,
        low: float,
        high: float,
        what: str,
        offset: int,
        nan_allowed: bool = False,
    ) -> None:
        bad = np.flatnonzero(
            (values < low) | (values > high) | (np.isnan(values) & (not nan_allowed))
        )
        if len(bad):
            raise LossprobeError(
                f"{self.name}: {what} number {offset + bad[0]} is {values[bad[0]]:g}, "
                f"outside {low:g} to {high:g}"
            )


@dataclass(frozen=True)
class OnePoint:
    case: Case
    point: Point
    points: int = 1

    def run(self) -> Tally:
        evaluator = Evaluator(self.case)
        group = self.point.group
        if group is None or group.batch is not None:
            by_entry = group is not None and evaluator.expected.quantity != "value"
            for point in gradient_points(self.point) if by_entry else [self.point]:
                evaluator.measure_alone(point)
            return evaluator.tally
        measure_rows(evaluator, np.array([group.xs]), np.array([group.zs]))
        return evaluator.finish()
