"""One call of a candidate, as a graph in single-assignment form.

Every scalar has an id. A node applies one operation to arrays of ids, and its results take the next
ids in turn. So indexing, reshaping and broadcasting need no nodes: they only rearrange ids.
"""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossprobe.errors import Uncaptured
from lossprobe.loading.sources import Source

type Ids = NDArray[np.int32]
type Mask = NDArray[np.bool_]

MOST_SCALARS = 40_000_000
"""Room for a 512 x 512 mask through 150 operations, in about 500 MB."""


class Site(NamedTuple):
    """Where in the candidate a node comes from."""

    step: int = -1
    source: Source = None
    backward: bool = False
    kernel: str = ""
    """The library's name for the operation that this is part of, where that is another."""
    seen: bool = False
    """False for a step inside a kernel, which gives it its meaning but was not seen to happen."""
    dtype: str = "float64"


@dataclass(eq=False)
class Node:
    operation: str
    """One of `OPERATIONS`, or "input", "constant" or "unknown"."""
    start: int
    size: int
    arguments: Sequence[Ids]
    site: Site
    values: NDArray[np.float64] | None = None
    """A constant as it was written, or what the library computed."""

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)


class Symbol:
    """An array of a graph's scalars. Arithmetic on it adds nodes."""

    __array_ufunc__ = None  # so that NumPy's own operators give way

    def __init__(self, graph: Graph, ids: Any) -> None:
        self.graph, self.ids = graph, np.asarray(ids)

    def moved(self, move: Callable[..., Any], *arguments: Any) -> Symbol:
        return Symbol(self.graph, move(self.ids, *arguments))

    def __getitem__(self, index: Any) -> Symbol:
        return Symbol(self.graph, self.ids[index])

    def __neg__(self) -> Symbol:
        return self.graph.apply("negative", self)

    def __add__(self, other: Any) -> Symbol:
        return self.graph.apply("add", self, other)

    def __sub__(self, other: Any) -> Symbol:
        return self.graph.apply("subtract", self, other)

    def __rsub__(self, other: Any) -> Symbol:
        return self.graph.apply("subtract", other, self)

    def __mul__(self, other: Any) -> Symbol:
        return self.graph.apply("multiply", self, other)

    def __truediv__(self, other: Any) -> Symbol:
        return self.graph.apply("divide", self, other)

    def __rtruediv__(self, other: Any) -> Symbol:
        return self.graph.apply("divide", other, self)

    __radd__, __rmul__ = __add__, __mul__


type Change = Callable[[Graph, Node, list[Symbol]], Symbol]


class Graph:
    """Nodes in the order of their ids. `graph.exp(x)` is short for `graph.apply("exp", x)`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.size = 0
        self.inputs: list[Ids] = []
        self.marks: dict[str, Ids] = {}
        """The scalars that matter, by what they are for; "outputs" is always among them."""
        self.site = Site()
        self._starts: list[int] = []

    def __getattr__(self, operation: str) -> Callable[..., Symbol]:
        if operation.startswith("_"):
            raise AttributeError(operation)
        return functools.partial(self.apply, operation)

    def add_node(
        self, operation: str, size: int, arguments: Sequence[Ids] = (), values: Any = None
    ) -> Ids:
        if self.size + size > MOST_SCALARS:
            raise Uncaptured(f"its graph is too large: over {MOST_SCALARS:,} scalar operations")
        if size:
            self.nodes.append(Node(operation, self.size, size, arguments, self.site, values))
            self._starts.append(self.size)
        self.size += size
        return np.arange(self.size - size, self.size, dtype=np.int32)

    def input(self, values: Any) -> Symbol:
        floats = np.asarray(values).astype(np.float64)
        self.inputs.append(self.add_node("input", floats.size, (), floats.ravel()))
        return Symbol(self, self.inputs[-1].reshape(floats.shape))

    def constant(self, values: Any) -> Symbol:
        floats = np.asarray(values).astype(np.float64)
        if floats.size == 1:
            return Symbol(
                self, self.add_node("constant", 1, (), floats.ravel()).reshape(floats.shape)
            )
        first, inverse = distinct(floats.ravel())
        ids = self.add_node("constant", len(first), (), floats.ravel()[first])
        return Symbol(self, ids[inverse].reshape(floats.shape))

    def lift(self, value: Any) -> Symbol:
        return value if isinstance(value, Symbol) else self.constant(value)

    def apply(self, operation: str, *operands: Any) -> Symbol:
        arrays = [self.lift(operand).ids for operand in operands]
        shape = arrays[0].shape
        if any(array.shape != shape for array in arrays):
            shape = np.broadcast_shapes(*(array.shape for array in arrays))
            if np.prod(shape, dtype=float) > MOST_SCALARS:
                self.add_node(operation, MOST_SCALARS)
            arrays = [np.broadcast_to(array, shape) for array in arrays]
        flat = [array.reshape(-1) for array in arrays]
        return Symbol(self, self.add_node(operation, len(flat[0]), flat).reshape(shape))

    def node_of(self, id: int) -> Node:
        return self.nodes[bisect.bisect(self._starts, id) - 1]

    def by_node(self, ids: Ids) -> Iterator[tuple[Node, Any]]:
        """The nodes that made these scalars, each with an index of its own among them."""
        if (node := self.node_of(int(ids.min()))) is self.node_of(int(ids.max())):
            yield node, slice(None)
            return
        owners = np.searchsorted(self._starts, ids, "right") - 1
        for owner in np.flatnonzero(np.bincount(owners)).tolist():
            yield self.nodes[owner], owners == owner

    def number(self, ids: Any) -> float | None:
        """The value, if these scalars are all one constant."""
        if not ids.size or (node := self.node_of(first := ids.flat[0])).operation != "constant":
            return None
        assert node.values is not None
        return float(node.values[first - node.start]) if (ids == first).all() else None

    def mask(self, *ids: Ids) -> Mask:
        mask = np.zeros(self.size, bool)
        for some in ids:
            mask[some] = True
        return mask

    def ancestors(
        self, mask: Mask, through: Callable[[Node], Sequence[Ids]] = lambda node: node.arguments
    ) -> Mask:
        """Adds to the mask what its scalars come from, through the arguments given for a node."""
        for node in reversed(self.nodes):
            if (chosen := mask[node.span]).any():
                for argument in through(node):
                    mask[argument[chosen]] = True
        return mask

    def descendants(
        self, mask: Mask, through: Callable[[Node], Sequence[Ids]] = lambda node: node.arguments
    ) -> Mask:
        """Adds to the mask what comes from its scalars."""
        for node in self.nodes:
            for argument in through(node):
                mask[node.span] |= mask[argument]
        return mask

    def rewritten(self, change: Change | None = None, marks: Sequence[str] = ()) -> Graph:
        """What these marks need, or all marks, with `change` making each node anew.

        It gets the new graph, the node and its arguments there.
        """
        kept = {name: ids for name, ids in self.marks.items() if name in (marks or self.marks)}
        needed = self.ancestors(self.mask(*kept.values(), *self.inputs))
        new, moved = Graph(), np.zeros(self.size, np.int32)
        for node in self.nodes:
            if not (chosen := needed[node.span]).any():
                continue
            part, new.site = slice(None) if chosen.all() else chosen, node.site
            arguments = [Symbol(new, moved[argument[part]]) for argument in node.arguments]
            values = None if node.values is None else node.values[part]
            own = Node(node.operation, node.start, int(chosen.sum()), (), node.site, values)
            moved[node.span][part] = (change or copy)(new, own, arguments).ids
        new.inputs = [moved[ids] for ids in self.inputs]
        new.marks = {name: moved[ids] for name, ids in kept.items()}
        return new

    def merged(self, values: Sequence[NDArray[np.float64]]) -> tuple[Graph, NDArray[np.float64]]:
        """For one example: equal scalars become one. Gives the distinct inputs too.

        A mask of a few runs then costs as little as a short one.
        """
        pending, kept = iter([array for array in values if array.size]), list[float]()

        def merge(new: Graph, node: Node, arguments: list[Symbol]) -> Symbol:
            if node.operation in ("constant", "unknown"):
                return copy(new, node, arguments)
            key = np.ravel(next(pending)) if node.operation == "input" else np.zeros(node.size, int)
            for argument in arguments:
                key = key * new.size + argument.ids
            first, inverse = distinct(key)
            kept.extend(key[first].tolist() if node.operation == "input" else ())
            ids = [argument.ids[first] for argument in arguments]
            computed = None if node.values is None else node.values[first]
            return Symbol(new, new.add_node(node.operation, len(first), ids, computed)[inverse])

        graph = self.rewritten(merge)
        graph.inputs = [np.unique(ids) for ids in graph.inputs]
        return graph, np.array(kept)


def copy(new: Graph, node: Node, arguments: list[Symbol]) -> Symbol:
    """The `Change` that changes nothing."""
    ids = [argument.ids for argument in arguments]
    return Symbol(new, new.add_node(node.operation, node.size, ids, node.values))


def distinct(keys: NDArray[Any]) -> tuple[Any, Any]:
    """Where each distinct key first stands, and each key's number among them. Quick on runs."""
    heads = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))[: len(keys)]
    _, first, inverse = np.unique(keys[heads], return_index=True, return_inverse=True)
    return heads[first], np.repeat(inverse, np.diff(heads, append=len(keys)))
