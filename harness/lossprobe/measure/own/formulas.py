"""The captures of one case. Each holds for the inputs that take its branches."""

import contextlib
import functools
import math
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lossprobe.calling import graphs
from lossprobe.calling.caller import Caller, Raised
from lossprobe.calling.graphs import Constants
from lossprobe.catalog.signature import predictions
from lossprobe.config.options import QUANTITIES
from lossprobe.errors import LossprobeError, Uncaptured
from lossprobe.graph.formula import Formula, Roles
from lossprobe.graph.graph import Graph
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import caller_for
from lossprobe.scoring.example import Block, Example
from lossprobe.scoring.floats import Array, Floats, Integers
from lossprobe_references.formats import FLOAT64, Format

if TYPE_CHECKING:
    from lossprobe.oracle.program import Program

_LARGEST_GUARD = 1e-3  # any more changes the loss of ordinary predictions
_MOST_KEPT = 64  # captures of one shape
_MOST_CAPTURES = 16  # for one block; each costs as much as thousands of examples
_LARGE = 50_000  # scalars, from which a graph is merged for each example
_programs: weakref.WeakKeyDictionary[Graph, Program] = weakref.WeakKeyDictionary()


class View(NamedTuple):
    """A graph with inputs for it: a row for each example, and a column for each scalar."""

    graph: Graph
    inputs: Floats
    arguments: Integers
    """The argument that each column belongs to."""


class Formulas:
    def __init__(self, case: Case) -> None:
        self._case, expected = case, case.expected
        self.signature = signature = expected.function.signature
        self._continuous = [argument.continuous for argument in signature]
        if case.convention.label_type in ("int", "index", "sign"):
            self._continuous[1] = False
        self.roles = Roles(
            predictions(signature) if expected.function.whole else (0,),
            tuple(np.flatnonzero(self._continuous).tolist()),
            tuple(at for at, argument in enumerate(signature) if argument.role == "log-probs"),
        )
        # With no value to differentiate, a hand-written derivative is a formula of its own.
        self._quantity = (
            "value" if "value" in case.convention.returns else case.convention.measured[0]
        )
        if QUANTITIES.index(expected.quantity) < QUANTITIES.index(self._quantity) or (
            self._quantity != "value" and expected.quantity in case.convention.returns
        ):
            self._quantity = expected.quantity
        self.order = QUANTITIES.index(expected.quantity) - QUANTITIES.index(self._quantity)
        self.caller = self._caller(expected.format, self._quantity)
        self._known: dict[Any, list[Formula]] = defaultdict(list)
        self._constants: Constants | None = None

    def _caller(self, format: Format, quantity: str) -> Caller:
        case = self._case
        convention = replace(case.convention, vmap=False)
        return caller_for(
            case.candidate, case.loaded_for, convention, format, case.timeout, quantity
        )

    @property
    def is_whole(self) -> bool:
        return self._case.expected.function.whole

    def _run(self, caller: Caller, arrays: Sequence[Array]) -> Graph:
        return graphs.capture_call(caller, arrays, self._continuous, self.roles.predictions)

    def capture(self, example: Example, quantity: str | None = None) -> Graph:
        """Of the value by default, or of a derivative as the library computes it."""
        return self.capture_arrays(self.caller.arrays_of(example), quantity)

    def capture_arrays(self, arrays: Sequence[Array], quantity: str | None = None) -> Graph:
        format = self._case.expected.format
        graph = self._run(self._caller(format, quantity or self._quantity), arrays)
        if self._constants is None:
            self._constants, mild = {}, self._case.plain_example(1.0)
            with contextlib.suppress(Raised, LossprobeError):
                if format != FLOAT64:
                    callers = (self._caller(one, self._quantity) for one in (format, FLOAT64))
                    narrow, wide = (self._run(one, one.arrays_of(mild)) for one in callers)
                    self._constants = graphs.written_constants(narrow, wide, format)
        graphs.restore_constants(graph, self._constants)
        return graph

    @property
    def largest_guard(self) -> float:
        return 1.1 * max(_LARGEST_GUARD, 2.0 ** (1 - self._case.expected.format.precision))

    def formula_of(self, graph: Graph, order: int) -> Formula:
        return Formula(graph, self.roles, order, self.largest_guard)

    def _fresh(self, example: Example) -> Formula:
        formula = self.formula_of(self.capture(example), self.order)
        if example.size * (example.batch or 1) > 4096:  # large ones would fill the memory
            self._known = defaultdict(
                list, {key: kept for key, kept in self._known.items() if key[0]}
            )
        known = self._known[self._key(example)]
        known[:] = [formula, *known[:_MOST_KEPT]]
        return formula

    @staticmethod
    def _key(example: Example) -> tuple[Any, ...]:
        return example.size * (example.batch or 1) <= 4096, example.shapes, example.batch

    def inputs_of(self, example: Example) -> Floats:
        return np.concatenate(
            [np.ravel(array).astype(np.float64) for array in self.caller.arrays_of(example)]
        )[None]

    def view(self, graph: Graph, inputs: Floats, apart: int | None = None) -> View:
        """A large graph is merged, for its one example. The input `apart` stays by itself then."""
        if graph.size > _LARGE and len(inputs) == 1:
            keys = inputs[0].copy()
            if apart is not None:
                keys[apart] = math.nan  # equal to nothing
            merged, distinct = graph.merged(
                np.split(keys, np.cumsum([*map(len, graph.inputs)])[:-1])
            )
            graph, inputs = (
                merged,
                np.where(np.isnan(distinct), inputs[0, apart or 0], distinct)[None],
            )
            merged.marks["apart"] = np.concatenate(merged.inputs)[np.isnan(distinct)]
        return View(
            graph, inputs, np.repeat(np.arange(len(graph.inputs)), [*map(len, graph.inputs)])
        )

    def program(self, graph: Graph) -> Program:
        from lossprobe.oracle.program import Program  # loads Numba, which only workers need

        if graph not in _programs:
            _programs[graph] = Program(graph, [graph.inputs[at] for at in self.roles.continuous])
        return _programs[graph]

    def _holds(self, formula: Formula, inputs: Floats, rounding: float = 0) -> Array:
        if formula.conditions is None:
            return np.ones(len(inputs), bool)
        view = self.view(formula.conditions, inputs)
        balls = self.program(view.graph).run(view.inputs, None, rounding)["conditions"]
        return np.asarray((balls.may_be_zero | ~balls.valid).all(axis=1))

    def for_example(self, example: Example, afresh: bool = False) -> Formula:
        """Raises `Uncaptured` or `Raised`.

        Rounding may decide a close branch either way, and then the candidate's own is the one.
        """
        inputs, known = self.inputs_of(example), self._known[self._key(example)]
        holding = next((formula for formula in known if self._holds(formula, inputs)[0]), None)
        if holding and not afresh:
            return holding
        try:
            fresh = self._fresh(example)
        except Raised:
            if not known:
                raise
            return holding or known[0]
        rounding = 2.0 ** (1 - self._case.expected.format.precision)
        return fresh if self._holds(fresh, inputs, rounding)[0] else holding or fresh

    def groups(self, block: Block, inputs: Floats) -> Iterator[tuple[Formula, Integers]]:
        """Formulas, each with its examples. Some get none, if nearly each needs its own."""
        left = np.arange(len(inputs))
        for _ in range(_MOST_CAPTURES):
            if not len(left):
                return
            chosen = np.arange(len(left)) == 0
            with contextlib.suppress(Raised, Uncaptured):
                formula = self.for_example(Example.at(block, left[0]))
                chosen |= self._holds(formula, inputs[left])
                yield formula, left[chosen]
            left = left[~chosen]


@functools.cache
def _for(case: Case) -> Formulas:
    return Formulas(case)


def forget_formulas() -> None:
    _for.cache_clear()


def formulas_for(case: Case) -> Formulas:
    """One for all of a worker's tasks."""
    plain = replace(case.expected, budget=0, flushes=False)
    convention = replace(case.convention, vmap=False)
    return _for(
        replace(case, expected=plain, convention=convention, quarantine=(), sizes=case.sizes[:1])
    )
