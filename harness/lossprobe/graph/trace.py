"""The record of one call: a graph of scalar operations, each with the value that it computed."""

import contextlib
import traceback
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lossprobe.graph.operations import ALIASES, MEANINGS
from lossprobe.loading.sources import Source, source_among
from lossprobe_references.formats import FLOAT64, FORMATS, Format

Array: TypeAlias = np.typing.NDArray[Any]
Nodes: TypeAlias = Array
"""An object array of `Node`, shaped like the traced array."""

_MOST_ELEMENTS = 200_000


class Opaque(Exception):
    """The candidate's operations cannot be followed."""

    def __init__(self, reason: str, node: "Node | None" = None) -> None:
        super().__init__(reason)
        self.node = node


@dataclass(frozen=True, eq=False)
class Node:
    operation: str
    """Or "input", "constant", or "unknown" for an operation with no entry in the table."""
    computed: float
    arguments: tuple["Node", ...] = ()
    format: Format = FLOAT64
    step: int = -1
    source: Source = None
    backward: bool = False
    kernel: str = ""
    """The library's name for the operation that this is part of, where that is another."""
    modelled: bool = False
    """A step inside a kernel. It gives the kernel its meaning, but was not seen to happen."""

    @property
    def name(self) -> str:
        return self.kernel or self.operation

    def operands(self) -> list["Node"]:
        """The arguments as the candidate gave them."""
        pending, found = list(reversed(self.arguments)), []
        inside = set()
        while pending:
            node = pending.pop()
            if not node.modelled:
                found.append(node)
            elif node not in inside:
                inside.add(node)
                pending += reversed(node.arguments)
        if not inside:
            return found
        return [node for node in dict.fromkeys(found) if node.operation != "constant"]


def same(left: float, right: float) -> bool:
    return left == right or (left != left and right != right)


class Trace:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._steps = self._elements = 0
        self._kernel = ""

    @contextlib.contextmanager
    def modelling(self, kernel: str) -> Iterator[None]:
        """What is added meanwhile is the inside of the next step."""
        outer, self._kernel = self._kernel, self._kernel or kernel
        try:
            yield
        finally:
            self._kernel = outer

    def leaves(self, values: Any, operation: str = "constant") -> Nodes:
        floats = np.asarray(values).astype(np.float64)
        self._spend(floats.size)
        made = {value.hex(): Node(operation, value) for value in floats.ravel().tolist()}
        return shaped([made[value.hex()] for value in floats.ravel().tolist()], floats.shape)

    def renewed(self, nodes: Nodes, values: Array) -> Nodes:
        """Constants take the place of nodes that are missing, or whose value was changed unseen."""
        floats = values.astype(np.float64).ravel().tolist()
        kept = [
            node if node and same(node.computed, value) else Node("constant", value)
            for node, value in zip(nodes.flat, floats, strict=True)
        ]
        return shaped(kept, values.shape)

    def matched(self, values: Array, sources: Sequence[Nodes]) -> Nodes:
        """For a view that was made unseen: the sources' nodes that have these values."""
        floats = values.astype(np.float64).ravel().tolist()
        for source in sources:
            if source.size == len(floats) and all(
                map(same, (node.computed for node in source.flat), floats)
            ):
                return source.reshape(values.shape)
        by_value = {
            node.computed.hex(): node for source in reversed(sources) for node in source.flat
        }
        return shaped(
            [by_value.get(value.hex()) or Node("constant", value) for value in floats], values.shape
        )

    def elementwise(
        self, name: str, arguments: Sequence[Nodes], result: Array, **place: Any
    ) -> Nodes:
        columns = [np.broadcast_to(argument, result.shape).ravel() for argument in arguments]
        return self._add(name, list(zip(*columns, strict=True)), result, **place)

    def reduction(
        self,
        name: str,
        argument: Nodes,
        axes: Any,
        result: Array,
        start: Iterable[Node] = (),
        **place: Any,
    ) -> Nodes:
        axes = (
            list(range(argument.ndim)) if axes is None else np.atleast_1d(axes).astype(int).tolist()
        )
        last = np.moveaxis(argument, axes, range(-len(axes), 0)) if argument.ndim else argument
        return self._add(
            name, [(*start, *terms) for terms in last.reshape(result.size, -1)], result, **place
        )

    def selection(
        self, condition: Array, then: Nodes, otherwise: Nodes, result: Array, **place: Any
    ) -> Nodes:
        branches = np.where(condition, then, otherwise), np.where(condition, otherwise, then)
        return self.elementwise("where", branches, result, **place)

    def overwritten(self, before: Nodes, after: Nodes, result: Array, **place: Any) -> Nodes:
        """Writing over a computed element chooses between two values, as `where` does."""
        computed = np.reshape([node.operation != "constant" for node in before.flat], before.shape)
        chosen, nodes = computed & (before != after), after.copy()
        if chosen.any():
            branches = after[chosen], before[chosen]
            nodes[chosen] = self.elementwise(
                "where", branches, result[chosen], kernel="assignment", **place
            )
        return nodes

    def running_sum(self, argument: Nodes, result: Array, **place: Any) -> Nodes:
        totals, template = (
            [argument.flat[0]],
            self.elementwise("cast", [argument.ravel()[:1]], result.ravel()[:1], **place)[0],
        )
        for term, value in zip(
            argument.flat[1:], result.astype(np.float64).ravel()[1:].tolist(), strict=True
        ):
            totals.append(
                Node(
                    "add",
                    value,
                    (totals[-1], term),
                    template.format,
                    template.step,
                    template.source,
                )
            )
        self.nodes += totals[1:]
        return shaped(totals, result.shape)

    def _add(
        self,
        name: str,
        rows: list[tuple[Node, ...]],
        result: Array,
        source: Source = None,
        backward: bool = False,
        kernel: str = "",
        known: bool = True,
    ) -> Nodes:
        self._spend(result.size)
        step, operation = self._steps + 1, ALIASES.get(name, name)
        if not self._kernel:
            self._steps = step
        if not known or operation not in MEANINGS:
            operation, kernel = "unknown", name
        stack = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
        place = (
            FORMATS.get(result.dtype.name, FLOAT64),
            step,
            source or source_among(stack),
            backward,
            self._kernel or kernel,
            bool(self._kernel),
        )
        made: dict[object, Node] = {}  # a batch repeats itself
        nodes = [
            made.setdefault((value.hex(), *row), Node(operation, value, row, *place))
            for row, value in zip(rows, result.astype(np.float64).ravel().tolist(), strict=True)
        ]
        self.nodes += made.values()
        return shaped(nodes, result.shape)

    def unknown(self, name: str, result: Array, **place: Any) -> Nodes:
        return self._add(name, [()] * result.size, result, known=False, **place)

    def _spend(self, elements: int) -> None:
        self._elements += elements
        if self._elements > _MOST_ELEMENTS:
            raise Opaque("the witness is too large to trace")


def shaped(nodes: Sequence[object], shape: tuple[int, ...]) -> Nodes:
    array = np.empty(len(nodes), object)
    array[:] = nodes
    return array.reshape(shape)


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f" or array.dtype.name == "bfloat16"
