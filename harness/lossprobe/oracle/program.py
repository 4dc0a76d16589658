"""A graph, written out in the interpreter's instructions."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from lossprobe.graph.formula import continuously
from lossprobe.graph.graph import Graph, Node, Symbol, copy
from lossprobe.graph.operations import INFINITY_BITS, OPERATIONS
from lossprobe.oracle.interpreter import (
    ARGUMENTS,
    FIELDS,
    INSTRUCTIONS,
    OPERATION,
    RESULT,
    ROUNDED,
    SCALAR,
    interpreter,
)
from lossprobe.oracle.lanes import WIDTH
from lossprobe.scoring.floats import Array, Floats

_PI = Fraction("3.141592653589793238462643383279502884197169399375")
_EXACT = ("where", "maximum", "minimum", "abs", "negative", "stop_gradient")


class Balls(NamedTuple):
    """For each example and scalar. The radius is infinite for no value, and NaN for none known."""

    head: Floats
    tail: Floats
    radius: Floats

    @property
    def valid(self) -> Array:
        return self.radius < np.inf

    @property
    def may_be_zero(self) -> Array:
        return np.asarray((np.abs(self.head) <= self.radius) & self.valid)

    def at(self, index: Any) -> Balls:
        return Balls(*(part[index] for part in self))


class _Compiler:
    """What the table's forms call `m`. It builds on a graph of instructions."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __getattr__(self, name: str) -> Callable[..., Symbol]:
        def call(*operands: Any) -> Symbol:
            graph, arguments = self._graph, [*map(self._graph.lift, operands)]
            if name in SCALAR:
                return graph.load(graph.apply(name, graph.export(*arguments)))
            form: Any = None if name in INSTRUCTIONS else OPERATIONS[name].form
            return graph.lift(form(self, *arguments)) if form else graph.apply(name, *arguments)

        return call

    def value_of(self, x: Symbol) -> float | None:
        return self._graph.number(x.ids)

    def within(self, radius: float) -> Symbol:
        return self._graph.apply("within", radius)

    def ratio(self, value: Fraction) -> Symbol:
        head = float(value)
        return (
            self._graph.constant(head)
            + float(value - Fraction(head))
            + self.within(abs(head) * 2.0**-100)
        )

    def pi(self) -> Symbol:
        return self.ratio(_PI)


class Program:
    """Evaluates a graph's marks on many examples at once."""

    def __init__(self, graph: Graph, continuous: Sequence[Any] = ()) -> None:
        """`continuous` holds the inputs that a format rounds."""
        varies = graph.descendants(graph.mask(*continuous), continuously)
        rounded: list[Any] = []

        def lower(new: Graph, node: Node, arguments: list[Symbol]) -> Symbol:
            if node.operation == "constant":
                return copy(new, node, arguments)
            if node.operation == "input":
                raw.append(copy(new, node, arguments).ids)
                result = new.load(Symbol(new, raw[-1]))
            else:
                result = getattr(_Compiler(new), node.operation)(*arguments)
            if node.operation not in _EXACT and varies[node.start]:
                rounded.append(result.ids)
            return result

        raw: list[Any] = []
        lowered = graph.rewritten(lower)
        self._inputs = np.concatenate(raw).astype(np.int64)
        marked = np.concatenate([*lowered.marks.values()])
        distinct, self._order = np.unique(marked, return_inverse=True)
        self._outputs = lowered.export(Symbol(lowered, distinct)).ids.astype(np.int64)
        self._ends = dict(
            zip(lowered.marks, np.cumsum([*map(len, lowered.marks.values())]), strict=True)
        )
        self._assemble(lowered, lowered.mask(*rounded))

    def _assemble(self, graph: Graph, rounded: Array) -> None:
        code, start = np.zeros((graph.size, FIELDS), np.int64), np.zeros((graph.size, 4))
        code[:, OPERATION], code[:, RESULT] = -1, np.arange(graph.size)
        for node in graph.nodes:
            if node.operation == "constant":
                assert node.values is not None
                values = np.where(np.isinf(node.values), np.sign(node.values), node.values)
                start[node.span, 0], exponents = np.frexp(np.nan_to_num(values))
                start[node.span, 2] = np.where(np.isnan(values), math.inf, 0)
                exponents = np.where(np.isinf(node.values), INFINITY_BITS + 1, exponents)
                start[node.span, 0] *= 2
                start[node.span, 3] = np.where(start[node.span, 0] == 0, -1e9, exponents - 1)
            elif node.operation == "within":
                start[node.span, 2:] = start[node.arguments[0]][:, [0, 3]]
            elif node.operation != "input":
                code[node.span, OPERATION] = INSTRUCTIONS.index(node.operation)
            for at, argument in enumerate(node.arguments):
                code[node.span, ARGUMENTS + at] = argument
        self._start, self._code = start, code[code[:, OPERATION] >= 0]
        self._rounded = rounded[self._code[:, RESULT]]
        self.cost = len(self._code)

    def run(
        self, heads: Floats, tails: Floats | None = None, rounding: float = 0
    ) -> dict[str, Balls]:
        """`heads` is (examples, inputs), and `tails` are added to them exactly.

        With `rounding`, each operation is off by that share of its result, as a candidate's is.
        """
        code = self._code
        if rounding:
            code = code.copy()
            code[:, ROUNDED] = self._rounded
        heads = np.require(heads, np.float64, ["C", "W"])
        tails = np.zeros_like(heads) if tails is None else np.require(tails, np.float64, ["C", "W"])
        memory = np.repeat(self._start[..., None], WIDTH, axis=2)
        balls = np.empty((3, len(heads), len(self._outputs)))
        arrays = self._inputs, heads, tails, self._outputs, balls, np.array([rounding], float)
        interpreter()(code, memory, *arrays)
        starts = [0, *self._ends.values()]
        return {
            name: Balls(*balls[:, :, self._order[first:end]])
            for first, (name, end) in zip(starts, self._ends.items(), strict=False)
        }
