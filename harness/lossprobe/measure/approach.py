"""The error on a straight line from an ordinary whole call to a witness, for the HTML report."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lossprobe.config.witnesses import Given
from lossprobe.inputs.tensors import Generator, sizes_of
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import evaluator_for
from lossprobe.measure.points import given_point
from lossprobe.scoring.example import Example
from lossprobe.scoring.floats import snap
from lossprobe.scoring.kinds import SCORED
from lossprobe_reports.model import Approach

_STEPS = 20
MOST_ENTRIES = 256
"""Each step of a larger call would take as long as a part of the search."""


@dataclass(frozen=True)
class TraceApproach:
    case: Case
    witness: Given

    def run(self) -> Approach | None:
        """Labels and other discrete arguments stay as the witness has them."""
        expected, end = self.case.expected, given_point(self.case, self.witness).example
        signature, ends = expected.function.signature, [array[0] for array in end.block()]
        if not all(np.isfinite(array).all() for array in ends):
            return None
        sizes, rng = sizes_of(signature, end.shapes), np.random.default_rng(0)
        starts = Generator(signature, sizes, expected.format, rng).mild()
        evaluator: Any = evaluator_for(self.case)
        approach = Approach([], [])
        for share in np.linspace(0, 1, _STEPS + 1):
            arrays = (
                snap((1 - share) * start[0] + share * last, expected.format)
                if argument.continuous
                else last
                for argument, start, last in zip(signature, starts, ends, strict=True)
            )
            kind, point, _ = evaluator.gravest(Example.of(*arrays))
            approach.kinds.append(kind.label)
            approach.errors.append(
                min(float(f"{point.error:.3g}"), 1e308) if kind in SCORED else None
            )
        return approach
