"""The record of one call: a graph of scalar operations, each with the value that it computed."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lossprobe.explaining.meanings import ALIASES, MEANINGS
from lossprobe.scoring.floats import Array
from lossprobe.sources import Source, source_among
from lossprobe_references.formats import FLOAT64, FORMATS, Format

Nodes: TypeAlias = Array
"""An object array of `Node`, shaped like the traced array."""

_MOST_ELEMENTS = 200_000


class Opaque(Exception):
    """The candidate's operations cannot be followed."""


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


def same(left: float, right: float) -> bool:
    return left == right or (left != left and right != right)


class Trace:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._steps = self._elements = 0

    def leaves(self, values: Any, operation: str = "constant") -> Nodes:
        floats = np.asarray(values).astype(np.float64)
        self._spend(floats.size)
        made = {each.hex(): Node(operation, each) for each in floats.ravel().tolist()}
        return _shaped([made[each.hex()] for each in floats.ravel().tolist()], floats.shape)

    def moved(self, values: Array, sources: Sequence[Nodes]) -> Nodes:
        """The result of a reshape, an index or a copy: each value is one of the sources' own."""
        floats = values.astype(np.float64).ravel().tolist()
        for source in sources:
            if source.size == len(floats) and all(
                map(same, (each.computed for each in source.flat), floats)
            ):
                return source.reshape(values.shape)
        by_value = {
            each.computed.hex(): each for source in reversed(sources) for each in source.flat
        }
        return _shaped(
            [by_value.get(each.hex()) or Node("constant", each) for each in floats], values.shape
        )

    def elementwise(
        self, name: str, arguments: Sequence[Nodes], result: Array, **place: Any
    ) -> Nodes:
        columns = [np.broadcast_to(each, result.shape).ravel() for each in arguments]
        return self._add(name, list(zip(*columns, strict=True)), result, **place)

    def reduction(
        self, name: str, argument: Nodes, axes: Any, result: Array, **place: Any
    ) -> Nodes:
        axes = (
            list(range(argument.ndim)) if axes is None else np.atleast_1d(axes).astype(int).tolist()
        )
        last = np.moveaxis(argument, axes, range(-len(axes), 0)) if argument.ndim else argument
        return self._add(name, list(map(tuple, last.reshape(result.size, -1))), result, **place)

    def selection(
        self, condition: Array, then: Nodes, otherwise: Nodes, result: Array, **place: Any
    ) -> Nodes:
        branches = np.where(condition, then, otherwise), np.where(condition, otherwise, then)
        return self.elementwise("where", branches, result, **place)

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
        return _shaped(totals, result.shape)

    def _add(
        self,
        name: str,
        rows: list[tuple[Node, ...]],
        result: Array,
        source: Source = None,
        backward: bool = False,
    ) -> Nodes:
        self._spend(result.size)
        self._steps += 1
        operation = ALIASES.get(name, name)
        operation = operation if operation in MEANINGS else "unknown"
        stack = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
        place = (
            FORMATS.get(result.dtype.name, FLOAT64),
            self._steps,
            source or source_among(stack),
            backward,
        )
        made: dict[object, Node] = {}  # a batch repeats itself
        nodes = [
            made.setdefault((value.hex(), *row), Node(operation, value, row, *place))
            for row, value in zip(rows, result.astype(np.float64).ravel().tolist(), strict=True)
        ]
        self.nodes += made.values()
        return _shaped(nodes, result.shape)

    def unknown(self, arguments: Sequence[Nodes], result: Array, **place: Any) -> Nodes:
        """Either it only moves values, or it is an operation that cannot be followed."""
        moved = self.moved(result, arguments)
        if all(
            each.operation != "constant" or each.computed in (0, 1) for each in moved.flat
        ) or all(each.operation == "constant" for argument in arguments for each in argument.flat):
            return moved
        return self._add("unknown", [()] * result.size, result, **place)

    def _spend(self, elements: int) -> None:
        self._elements += elements
        if self._elements > _MOST_ELEMENTS:
            raise Opaque("the witness is too large to trace")


def _shaped(nodes: list[Node], shape: tuple[int, ...]) -> Nodes:
    array = np.empty(len(nodes), object)
    array[:] = nodes
    return array.reshape(shape)


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f" or array.dtype.name == "bfloat16"
