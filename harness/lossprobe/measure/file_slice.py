"""Measures a slice of an `--inputs` file."""

from dataclasses import dataclass

import numpy as np

from lossprobe.errors import LossprobeError
from lossprobe.inputs.archives import Stored
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import BLOCK, evaluator_for
from lossprobe.scoring.floats import Floats, snap
from lossprobe.scoring.tally import Tally


@dataclass(frozen=True)
class FileSlice:
    case: Case
    name: str
    inputs: Stored
    labels: Stored | float
    first: int
    points: int
    """Elements, or rows."""

    def run(self) -> Tally:
        evaluator, inputs = evaluator_for(self.case), self.inputs.open()
        function, format = evaluator.expected.function, evaluator.expected.format
        width = inputs.shape[-1] if function.rows else 1
        size, end = max(BLOCK // width, 1), self.first + self.points
        evaluator.row_count = min(size, self.points)
        for start in range(self.first, end, size):
            stop = min(start + size, end)
            x = np.array(inputs.flat[start * width : stop * width], np.float64)
            self._require(x, *function.domain, "input", start * width, nan_allowed=True)
            z = self._labels(start, stop, width, inputs.size)
            shape = (-1, width) if function.rows else (-1,)
            block = [snap(array, format).reshape(shape) for array in (x, z)]
            counted = ~np.isnan(block[1]).reshape(len(block[1]), -1)[:, 0]
            if counted.any():
                evaluator.measure(self.case.block(*(array[counted] for array in block)))
        return evaluator.finish()

    def _labels(self, start: int, stop: int, width: int, entries: int) -> Floats:
        """NaN for a row with a negative class, which is ignored."""
        if not isinstance(self.labels, Stored):
            return np.full(stop - start, self.labels)
        stored = self.labels.open()
        if stored.size == entries:
            z = np.array(stored.flat[start * width : stop * width], np.float64)
            self._require(z, 0, 1, "label", start * width)
            return z
        indices = np.array(stored.flat[start:stop], np.float64)
        whole = np.where(indices % 1 == 0, np.maximum(indices, 0), np.nan)
        self._require(whole, 0, width - 1, "class index", start)
        return np.where(indices[:, None] < 0, np.nan, indices[:, None] == np.arange(width))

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
