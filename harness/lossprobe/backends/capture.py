"""Builds a graph from the operations of one call, as any library's capture reports them."""

import contextlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossprobe.errors import Uncaptured
from lossprobe.graph import compositions
from lossprobe.graph.compositions import ELEMENTWISE
from lossprobe.graph.graph import Graph, Ids, Site, Symbol
from lossprobe.graph.operations import MARKERS, OPERATIONS
from lossprobe.loading.sources import Source, source_among
from lossprobe.scoring.floats import Array

CONSTANT = -1
"""The id of an entry that does not come from the inputs."""
_FIRST_TAG = 2**44 + 12_345  # no value that code pads with
_MOST_KEPT = 1 << 21  # scalars whose computed values are kept, for blame

# The libraries' other names for the table's operations.
ALIASES = {
    "add_any": "add",
    "sub": "subtract",
    "mul": "multiply",
    **dict.fromkeys(("div", "true_divide"), "divide"),
    **dict.fromkeys(("pow", "float_power"), "power"),
    "neg": "negative",
    **dict.fromkeys(("absolute", "fabs"), "abs"),
    "sgn": "sign",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("max", "clamp_min"), "maximum"),
    **dict.fromkeys(("min", "clamp_max"), "minimum"),
    **dict.fromkeys(("expit", "logistic"), "sigmoid"),
    **dict.fromkeys(("log_expit", "log_sigmoid_forward"), "log_sigmoid"),
    "gammaln": "lgamma",
    "psi": "digamma",
    "round": "rint",
    "rem": "fmod",
    **{"gt": "greater", "ge": "greater_equal", "lt": "less", "le": "less_equal"},
    **{"eq": "equal", "ne": "not_equal", "is_finite": "isfinite"},
}
_ON_BOOLEANS = {
    **{f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor", "not")},
    **{name: f"logical_{name}" for name in ("and", "or", "xor", "not")},
    **{"invert": "logical_not", "add": "logical_or", "multiply": "logical_and"},
}
# Names of the table's that mean something else in a library, or nothing.
_OURS_ALONE = (*MARKERS, "positive", "zero", "step", "chain")


class Operand(NamedTuple):
    """An array as the library holds it, with the id of each entry."""

    values: Array
    ids: Ids | None = None
    """None if all are `CONSTANT`."""


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f" or array.dtype.name == "bfloat16"


def elementwise_name(name: str, result: Array) -> str | None:
    """Ours for a library's operation, if we have it."""
    name = ALIASES.get(name, name)
    name = _ON_BOOLEANS.get(name, name) if result.dtype == bool else name
    return name if name in ELEMENTWISE or (name in OPERATIONS and name not in _OURS_ALONE) else None


class Capture:
    def __init__(self) -> None:
        self.graph = Graph()
        self.source: Source = None
        """The candidate's line, where the Python stack does not show it."""
        self.backward = False
        self.last: Operand | None = None
        """The latest single float, which `float(total)` may return."""
        self._continuous = np.zeros(1024, bool)
        self._marks: dict[str, list[Any]] = {"conditions": [], "escaped": [], "tied": []}
        self._required: list[tuple[Ids, Ids | None]] = []
        self._steps, self._kernel = 0, ""

    def input(self, values: Array, continuous: bool) -> Ids:
        self.graph.site = Site(dtype=values.dtype.name)
        ids: Ids = self.graph.input(values).ids
        self._spread(len(self.graph.nodes))
        self._continuous[ids] = continuous
        return ids

    def _spread(self, first_node: int) -> None:
        if (missing := self.graph.size - len(self._continuous)) > 0:
            self._continuous = np.append(
                self._continuous, np.zeros(missing + self.graph.size, bool)
            )
        for node in self.graph.nodes[first_node:]:
            for argument in node.arguments:
                self._continuous[node.span] |= self._continuous[argument]

    def is_continuous(self, operand: Operand) -> bool:
        """Whether it comes from more than labels."""
        ids = operand.ids
        return ids is not None and bool(self._continuous[ids[ids != CONSTANT]].any())

    def symbol(self, operand: Operand) -> Symbol:
        values, ids = operand
        if ids is None:
            return self.graph.constant(values)
        if (constant := ids == CONSTANT).any():
            ids = ids.copy()
            ids[constant] = self.graph.constant(values[constant]).ids
        return Symbol(self.graph, ids)

    @contextlib.contextmanager
    def modelling(self, kernel: str) -> Iterator[None]:
        """What is recorded meanwhile is the inside of the next step."""
        outer, self._kernel = self._kernel, self._kernel or kernel
        try:
            yield
        finally:
            self._kernel = outer

    def record(
        self,
        build: Callable[..., Symbol],
        operands: Sequence[Operand],
        result: Array,
        kernel: str = "",
    ) -> Ids | None:
        """One step. `build` takes a symbol for each operand; `result` is what the library gave."""
        if all(operand.ids is None for operand in operands) or not result.size:
            return None
        graph, step = self.graph, self._steps + 1
        self._steps = self._steps if self._kernel else step
        stack = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
        source, before = self.source or source_among(stack), len(graph.nodes)
        graph.site = Site(
            step, source, self.backward, self._kernel or kernel, False, result.dtype.name
        )
        symbols = [*map(self.symbol, operands)]
        built = len(graph.nodes)
        try:
            ids = build(*symbols).ids
        except OverflowError as error:
            raise Uncaptured(f"its graph is too large: {error}") from None
        ids = (ids if ids.size == result.size else np.broadcast_to(ids, result.shape)).ravel()
        last, made = graph.nodes[-1], [node for node in graph.nodes[built:] if node.arguments]
        whole = last.size == len(ids) and last.start == ids[0] and ids[-1] == graph.size - 1
        plain = len(made) == 1 or last.operation in (*MARKERS, "maximum", "minimum", "logaddexp")
        if not (made and whole and plain and (np.diff(ids) == 1).all()):
            ids = graph.apply("fused" if made else "cast", Symbol(graph, ids)).ids
        last = graph.nodes[-1]
        last.site = last.site._replace(seen=not self._kernel)
        if graph.size < _MOST_KEPT:
            last.values = result.astype(np.float64).ravel()
        self._spread(before)
        if result.size == 1 and is_float(result):
            self.last = Operand(result.copy(), ids.reshape(result.shape))
        return ids.reshape(result.shape)

    def apply(
        self, name: str, operands: Sequence[Operand], result: Array, kernel: str = ""
    ) -> Ids | None:
        """An operation of the table, or one of its elementwise compositions."""
        if name in ELEMENTWISE:
            return self.record(
                lambda *x: ELEMENTWISE[name](self.graph, *x), operands, result, kernel or name
            )
        return self.record(getattr(self.graph, name), operands, result, kernel)

    def cast(self, operand: Operand, result: Array) -> Ids | None:
        narrows = is_float(operand.values) and result.dtype.kind in "iu"
        name = "truth" if result.dtype == bool else "trunc" if narrows else "cast"
        return self.apply(name, [operand], result)

    def unknown(self, name: str, operands: Sequence[Operand], result: Array) -> Ids | None:
        """It stops a verdict only if the loss depends on it. On labels alone it is a constant."""
        if not any(
            is_float(operand.values) and self.is_continuous(operand) for operand in operands
        ):
            for operand in operands:
                self.pin(operand)
            return None

        def build(*symbols: Symbol) -> Symbol:
            entries = np.concatenate([symbol.ids.ravel() for symbol in symbols])
            some = entries[self._continuous[np.minimum(entries, len(self._continuous) - 1)]][:1]
            return self.graph.apply("unknown", Symbol(self.graph, np.resize(some, result.shape)))

        return self.record(build, operands, result, name)

    def pin(self, operand: Operand) -> None:
        """The graph holds only for inputs that give these values: a branch, an index or a shape."""
        graph, before = self.graph, len(self.graph.nodes)
        if operand.ids is None or not (own := operand.ids != CONSTANT).any():
            return
        ids, values = operand.ids[own], operand.values[own]
        if is_float(values) and self.is_continuous(operand):
            self._marks["escaped"].append(ids)
            return
        if is_float(values):  # it may be rounded, so pin the labels that it comes from
            sources = graph.ancestors(graph.mask(ids))
            inputs = [node for node in graph.nodes if node.operation == "input"]
            ids = np.concatenate([*graph.inputs])
            values = np.concatenate([node.values for node in inputs])[sources[ids]]
            ids = ids[sources[ids]]
        graph.site = Site()
        self._marks["conditions"].append((Symbol(graph, ids) - values).ids)
        self._spread(before)

    def order_condition(
        self, operand: Operand, indices: Array, axis: int, descending: bool
    ) -> tuple[bool, Ids]:
        """For a sort that orders ties as it likes. With whether there were any.

        Then the condition is that these indices are in order; otherwise, that nothing ties.
        """
        graph, before = self.graph, len(self.graph.nodes)
        graph.site, x = Site(), self.symbol(operand)
        ordered = compositions.sort(x, axis, descending)[0].moved(np.moveaxis, axis, 0)
        count = indices.shape[axis]
        values = np.sort(operand.values.astype(np.float64) * (-1 if descending else 1), axis)
        tied = bool((np.diff(np.moveaxis(values, axis, 0)[: count + 1], axis=0) == 0).any())
        picked = x.moved(np.take_along_axis, indices, axis).moved(np.moveaxis, axis, 0)
        leading = ordered[: count + 1]
        condition = ordered[:count] - picked if tied else graph.zero(leading[1:] - leading[:-1])
        self._marks["tied"] += [condition.ids.ravel()] * tied
        self._spread(before)
        return tied, condition.ids.ravel()

    def require(self, condition: Ids, if_used: Ids | None = None) -> None:
        """The graph holds only where it is 0. With `if_used`, only if those scalars matter."""
        self._required.append((condition, if_used))

    def finish(self, outputs: Sequence[Operand]) -> Graph:
        """The first output is the loss, whose gradient is judged."""
        graph, self.graph.site = self.graph, Site()
        ids = [self.symbol(output).ids.ravel() for output in outputs]
        if self._required:
            used = graph.ancestors(graph.mask(*ids, *self._marks["conditions"]))
            self._marks["conditions"] += [
                condition for condition, own in self._required if own is None or used[own].any()
            ]
        listed = {**self._marks, "outputs": ids, "loss": ids[:1]}
        graph.marks = {
            name: np.concatenate([np.empty(0, np.int32), *parts]) for name, parts in listed.items()
        }
        return graph


def tags(operand: Operand) -> Array:
    """float64 stand-ins. Run on these, an operation that only moves values shows their way."""
    if operand.ids is None:
        return np.zeros(operand.values.shape)
    return np.asarray(np.where(operand.ids == CONSTANT, 0, operand.ids + float(_FIRST_TAG)))


def from_tags(moved: Any) -> Ids:
    moved = np.asarray(moved)
    tagged = (moved >= _FIRST_TAG) & (moved < _FIRST_TAG + 2**31)
    return np.asarray(np.where(tagged, moved - _FIRST_TAG, CONSTANT), np.int32)


class Memory:
    """The id of each entry of a library's buffers, so that all views of one agree."""

    def __init__(self) -> None:
        self._buffers: dict[Any, tuple[Ids, Any]] = {}

    def __contains__(self, key: Any) -> bool:
        return key in self._buffers

    def view(self, key: Any, owner: Any, size: int, offset: int, shape: Any, strides: Any) -> Ids:
        """Writable. Counts are in entries; `owner` keeps the buffer alive, and its key unique."""
        if key not in self._buffers:
            self._buffers[key] = np.full(size, CONSTANT, np.int32), owner
        ids = self._buffers[key][0]
        steps = [stride * ids.itemsize for stride in strides]
        return np.ndarray(shape, np.int32, ids, offset * ids.itemsize, steps)
