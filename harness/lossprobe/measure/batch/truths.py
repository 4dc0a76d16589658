"""The true value and gradient of one large call, and what rounding its inputs would explain."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from lossprobe.catalog.signature import ROLES, UNIT
from lossprobe.errors import Uncaptured
from lossprobe.graph.graph import Graph
from lossprobe.graph.guards import may_have_guards
from lossprobe.measure.case import Case
from lossprobe.measure.own.formulas import formulas_for
from lossprobe.oracle.arrays import HUGE, Ball
from lossprobe.oracle.passes import Passes
from lossprobe.scoring.floats import Array, Floats

MOST_SCALARS = 16_000_000
"""With their balls and ids, about 700 MB."""
_OFF_A_KINK = 2.0**-40


def _with_poles(ball: Ball) -> Ball:
    """Where a guard caps an infinity, the rounding of its constant decides: any number will do."""
    finite = ball.reach < np.inf
    return Ball(np.where(finite, ball.mid, HUGE), np.where(finite, ball.reach, 0))


class CallTruth:
    """By quantity. Raises `Uncaptured` or `Raised`."""

    def __init__(self, case: Case, arrays: Sequence[Array]) -> None:
        formulas, self._format = formulas_for(case), case.expected.format
        self._signature, self._roles = formulas.signature, formulas.roles
        self._graph, self._unguarded = formulas.capture_arrays(arrays), None
        if self._graph.size > MOST_SCALARS:
            raise Uncaptured(f"its graph is too large: over {MOST_SCALARS:,} scalar operations")
        self.loss_size = len(self._graph.marks["loss"])
        if may_have_guards(self._graph, formulas.largest_guard):
            formula = formulas.formula_of(self._graph, 0)
            self._graph, self._unguarded = formula.truth, formula.unguarded
        self._inputs = [array.astype(np.float64).ravel() for array in arrays]
        self.balls, self.weight = self._evaluate(self._graph, self._inputs)

    def _evaluate(self, graph: Graph, inputs: Sequence[Floats]) -> tuple[dict[str, Ball], float]:
        passes, outputs = Passes(graph, inputs), graph.marks["outputs"]
        gradient = passes.gradient(outputs[: self.loss_size], self._roles.predictions)
        return {"value": passes.of(outputs), "grad": gradient}, passes.weight

    @functools.cached_property
    def neighbours(self) -> list[dict[str, Ball]]:
        """The truths with the inputs rounded in other ways, and without the guards on them."""
        found = [self._evaluate(self._graph, inputs)[0] for inputs in self._rounded_inputs()]
        if self._unguarded is not None:
            unguarded, _ = self._evaluate(self._unguarded, self._inputs)
            found.append({quantity: _with_poles(ball) for quantity, ball in unguarded.items()})
        return found

    def _rounded_inputs(self) -> Iterator[list[Floats]]:
        """Up and down the gradient, which moves the loss most, and then both ways at random."""
        predicted, rng = self._roles.predictions, np.random.default_rng(0)
        ends = np.cumsum([self._inputs[at].size for at in predicted])[:-1]
        uphill = np.split(np.where(self.balls["grad"].mid < 0, -1.0, 1.0), ends)
        drawn = {
            at: rng.choice([-1, -0.8, 0.8, 1], self._inputs[at].size)
            for at in self._roles.continuous
        }
        for directions in (dict(zip(predicted, uphill, strict=True)), drawn):
            for way in (1, -1):
                yield [
                    self._moved(at, way * directions[at]) if at in directions else array
                    for at, array in enumerate(self._inputs)
                ]

    def _moved(self, at: int, directions: Array) -> Floats:
        """As in `scoring.allowances`: 0 and 1 are exact, and a soft label good to an ULP of 1."""
        array, ends = self._inputs[at], ROLES[self._signature[at].role].range
        predicted, half_ulp = at in self._roles.predictions, 2.0**-self._format.precision
        sizes = 2 if ends == UNIT and not predicted else np.abs(np.nan_to_num(array, posinf=0))
        steps = np.where((array == 0) | (array == 1), _OFF_A_KINK * predicted, half_ulp * sizes)
        return np.asarray(
            np.clip(np.where(np.isinf(array), array, array + directions * steps), *ends)
        )
