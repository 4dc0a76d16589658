"""An evaluator for the candidate's own formula, or for a user's reference of whole calls."""

import contextlib
import functools
import math

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.errors import Uncaptured
from lossprobe.inputs.tensors import is_extreme
from lossprobe.measure.evaluator import Evaluator, Scored
from lossprobe.measure.own.screen import OwnScreen
from lossprobe.measure.own.truths import OwnTruth, ReferenceTruth, UncapturedTruth
from lossprobe.scoring.example import Block, Example, coordinates
from lossprobe.scoring.judge import Score
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Layout, Point, Tally

# An example's point is its output of the gravest kind.
_GRAVITY = np.zeros(len(Kind), np.uint8)
_GRAVITY[
    [
        Kind.HARMLESS,
        Kind.FLUSH_TO_ZERO,
        Kind.CAPPED,
        Kind.LOST_DIGITS,
        Kind.CLIPPED,
        Kind.UNDECIDED,
        Kind.UNDEFINED,
        Kind.INFINITE_INPUT,
        Kind.WRONG_VALUE,
        Kind.OUT_OF_RANGE,
        Kind.OVERFLOW,
        Kind.NAN,
        Kind.EXCEPTION,
    ]
] = np.arange(1, 14)


class OwnEvaluator(Evaluator):
    @functools.cached_property
    def truth(self) -> OwnTruth | UncapturedTruth | ReferenceTruth:
        if not self.expected.function.own:
            return ReferenceTruth(self.case)
        return UncapturedTruth(self.case) if self.case.uncaptured else OwnTruth(self.case)

    @functools.cached_property
    def screen(self) -> OwnScreen:  # type: ignore[override]
        return OwnScreen(self.case, self.truth, self._appeals)

    def judge(self, point: Point, reported: bool = False) -> Score:
        return self.truth.judge(point, reported)

    def is_extreme(self, point: Point) -> bool:
        case, function, example = self.case, self.expected.function, point.example
        if case.given:
            return False
        outside = is_extreme(
            function.signature, example.block(example.length), self.expected.format, function.whole
        ).any()
        if outside or case.is_beyond_format(
            example.batch or max(map(math.prod, example.shapes)), 0
        ):
            return True
        with contextlib.suppress(Raised, Uncaptured):
            if isinstance(self.truth, OwnTruth):
                formulas = self.truth.formulas
                return bool(
                    self.truth.out_of_reach(
                        formulas.for_example(example), formulas.inputs_of(example)
                    )[0]
                )
        return False

    def measure(self, block: Block, fair: bool = True) -> Scored:
        """For whole calls, it gives each example's gravest output, with its share as the error."""
        function, place = self.expected.function, coordinates(self.expected.function, block)
        got, states = self.outputs(block, self.case.off_limits(*place))
        got, answered = got.reshape(len(got), -1), states == Kind.OK
        states[(states == Kind.EXCEPTION) & np.isinf(place[0])] = Kind.INFINITE_INPUT
        errors, shares = np.zeros((2, *got.shape))
        kinds, tried = np.repeat(states[:, None], got.shape[1], axis=1), np.ones(len(got), bool)
        extreme = is_extreme(function.signature, block, self.expected.format, function.whole) & (
            not self.case.given
        )
        if answered.any():
            part = block if answered.all() else [array[answered] for array in block]
            rated, extreme[answered], tried[answered] = self.screen.rate(part, got[answered])
            errors[answered], kinds[answered], shares[answered] = rated[:3]
        rows, columns = (axis.ravel() for axis in np.indices(got.shape))
        if function.whole:
            gravity = _GRAVITY[kinds]
            gravest = gravity == gravity.max(axis=1, keepdims=True)
            rows, columns = np.arange(len(got)), np.where(gravest, errors, -1).argmax(axis=1)
        at = rows, columns
        scored = Scored(place[0][rows], place[1][rows], got[at], errors[at], kinds[at])
        example_at = functools.cache(lambda index: Example.at(block, index))

        def point(position: float, label: float, error: float, got: float, layout: Layout) -> Point:
            if function.scalar:
                return self._scalar_point(position, label, error, got, layout)
            row, column = int(rows[layout.position]), int(columns[layout.position])
            element = column if function.whole or self.expected.quantity != "value" else None
            return Point(position, label, example_at(row), got, error, element=element)

        for flag in (False, True):
            if len(chosen := np.flatnonzero((tried & (extreme == flag))[rows])):
                self.recorder.add(scored.at(chosen), (self.padded(len(got)), chosen, 1), 1, fair)
                found = self.recorder.drain(point)
                found.cells = {
                    key._replace(extreme=flag): cell for key, cell in found.cells.items()
                }
                self.tally.absorb(found)
        return scored._replace(errors=shares.max(axis=1) * ~extreme) if function.whole else scored

    def gravest(self, example: Example) -> tuple[Kind, Point, bool]:
        """A whole call's point, and whether it is extreme. Nothing is tallied."""
        kept, self.tally, self.screen.samples = self.tally, Tally(), False
        self.measure(example.block())
        ((key, cell),) = self.tally.cells.items()
        self.tally, self.screen.samples = kept, True
        return key.kind, cell.worst, key.extreme
