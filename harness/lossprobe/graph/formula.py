"""A captured call, made ready to judge by: without its guards, differentiated, and marked."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lossprobe.errors import Uncaptured
from lossprobe.graph import guards
from lossprobe.graph.derivative import differentiate, sloped
from lossprobe.graph.graph import Graph, Ids, Node, Symbol, copy
from lossprobe.graph.operations import MARKERS, TESTS
from lossprobe.loading.upload import shown

_LARGEST_MEAN = 64  # of a longer one, a 16-bit gradient is subnormal whatever the formula
_LINEAR = ("add", "subtract", "multiply", "divide", "negative")


class Roles(NamedTuple):
    """The indices of a graph's inputs, by what they are."""

    predictions: tuple[int, ...]
    continuous: tuple[int, ...]
    log_probabilities: tuple[int, ...] = ()


def describe_unknown(node: Node) -> str:
    source = node.site.source
    place = f" at {shown(source[0])}:{source[1]}" if source else ""
    return f"there is no exact model of its {node.site.kernel}{place}"


def _without_markers(new: Graph, node: Node, arguments: list[Symbol]) -> Symbol:
    if node.operation == "unknown":
        raise Uncaptured(describe_unknown(node))
    node.values = node.values if node.operation == "constant" else None
    return arguments[0] if node.operation in MARKERS else copy(new, node, arguments)


def _joined(parts: Sequence[Ids]) -> Ids:
    return np.concatenate([np.empty(0, np.int32), *parts])


def continuously(node: Node) -> Sequence[Ids]:
    """The arguments with which a node's value changes by degrees."""
    return node.arguments if node.operation == "stop_gradient" else sloped(node)


class Formula:
    """The graphs that one quantity of one capture is judged by.

    Each marks its "outputs", and the "kinks": what is 0 where it jumps or has no slope.
    """

    def __init__(self, captured: Graph, roles: Roles, order: int, tiny: float) -> None:
        """`order` is that of the derivative; `tiny` is the largest guard."""
        self.roles, self._order = roles, order
        self.divisor = _mean_count(captured) if order else 1
        """What a mean over the batch has divided the gradient by."""
        self.leaks = bool(len(captured.marks.pop("escaped", ())))
        """Whether a value went to Python, which may have branched on it unseen."""
        self.broke_a_tie = bool(len(captured.marks.pop("tied", ())))
        """Whether it holds one order of a tie, which the library may break otherwise next time."""
        narrow = (
            node for node in captured.nodes if node.site.dtype == "float16" and node.site.seen
        )
        captured.marks["sums"] = _joined(
            [_ids(node) for node in narrow if _is_sum_or_product(captured, node)]
        )
        live = captured.ancestors(captured.mask(captured.marks["outputs"]))
        captured.marks["sums"] = captured.marks["sums"][live[captured.marks["sums"]]]
        self._graph = captured.rewritten(_without_markers)
        given = [self._graph.inputs[at] for at in roles.log_probabilities]
        self._guards = guards.find_guards(self._graph, given, tiny)

    @functools.cached_property
    def truth(self) -> Graph:
        """Without the guards that the formula does not need."""
        return self._variant([guard for guard in self._guards if guard.avoidable])

    @functools.cached_property
    def unguarded(self) -> Graph | None:
        """Without those on its inputs too, if it has any."""
        direct = any(not guard.avoidable for guard in self._guards)
        return self._variant(self._guards) if direct else None

    @functools.cached_property
    def written(self) -> Graph | None:
        """With all its guards, if that is not the truth."""
        return self._variant([]) if any(guard.avoidable for guard in self._guards) else None

    @functools.cached_property
    def conditions(self) -> Graph | None:
        """Its "conditions" are all 0 for the inputs that take the branches of this capture."""
        conditional = len(self._graph.marks["conditions"])
        return self._graph.rewritten(marks=["conditions"]) if conditional else None

    @functools.cached_property
    def branches_on_values(self) -> bool:
        """And not only on labels."""
        graph = self.conditions
        inputs = [graph.inputs[at] for at in self.roles.continuous] if graph else []
        varies = graph and graph.descendants(graph.mask(*inputs))[graph.marks["conditions"]].any()
        return self.leaks or bool(varies)

    @functools.cached_property
    def reach(self) -> Graph:
        """What tells an extreme input from a working one.

        "ratios" are exponentiated and used as such, and "scales" are those of them that are plain
        inputs. "sums" are held in float16; they are not to blame if a "steep" one overflows.
        """
        graph = self._graph
        used = graph.ancestors(graph.mask(graph.marks["outputs"]), self._as_such)
        below = graph.mask(*guards.denominators(graph, ~graph.mask()))
        graph.ancestors(below, guards.arithmetic)
        terms = (
            ids[below[node.span]]
            for node in graph.nodes
            if node.operation == "add"
            for ids in node.arguments
        )
        summed = graph.ancestors(graph.mask(*terms), guards.arithmetic)  # as in a softmax
        exponentials = [node for node in graph.nodes if node.operation == "exp"]
        used &= ~summed
        ratios = _joined([node.arguments[0][used[node.span]] for node in exponentials])
        bent = (node for node in graph.nodes if node.arguments and node.operation not in _LINEAR)
        given = (graph.inputs[at] for at in self.roles.log_probabilities)
        computed = graph.descendants(graph.mask(*map(_ids, bent), *given))
        # The exponential above a softmax's line may be computed apart from those below it.
        logits = graph.mask(*(node.arguments[0][summed[node.span]] for node in exponentials))
        logits = graph.ancestors(logits & ~computed) & graph.mask(*graph.inputs)
        ratios = ratios[computed[ratios] | ~graph.descendants(logits)[ratios]]
        steep = [
            node
            for node in graph.nodes
            if node.operation in ("exp", "reciprocal")
            or (node.operation == "divide" and graph.number(node.arguments[1]) is None)  # no mean
        ]
        graph.marks |= {
            "ratios": ratios,
            "scales": ratios[~computed[ratios]],
            "steep": _joined([*map(_ids, steep)] if len(graph.marks["sums"]) else []),
        }
        return graph.rewritten(marks=["outputs", "ratios", "scales", "sums", "steep"])

    def _as_such(self, node: Node) -> Sequence[Ids]:
        """Not through a logarithm, a saturating function, or a choice that may discard it."""
        if node.operation in (*TESTS, "where", "tanh", "sigmoid", "log_sigmoid"):
            return ()
        if node.operation == "multiply" and any(map(self._is_mask, node.arguments)):
            return ()
        return guards.beside_pole(node)

    def _is_mask(self, ids: Ids) -> bool:
        node = self._graph.node_of(ids[0])
        negated = node.operation == "subtract" and self._graph.number(node.arguments[0]) == 1
        tested = self._graph.node_of(node.arguments[1][0]) if negated else node
        return tested.operation in ("positive", "nonnegative")

    def _variant(self, left_out: list[guards.Guard]) -> Graph:
        graph = guards.without(self._graph, left_out)
        predictions = _joined([graph.inputs[at] for at in self.roles.predictions])
        outputs = graph.marks["loss" if self._order else "outputs"]
        for _ in range(self._order):
            outputs = differentiate(graph, outputs, predictions)
        graph.marks = {"outputs": outputs}
        graph = graph.rewritten(_without_markers)
        continuous = (graph.inputs[at] for at in self.roles.continuous)
        varies = graph.descendants(graph.mask(*continuous), continuously)
        kinks = _joined([node.arguments[0] for node in graph.nodes if self._has_kink(graph, node)])
        graph.marks["kinks"] = kinks[varies[kinks]]
        return graph

    def _has_kink(self, graph: Graph, node: Node) -> bool:
        if node.operation == "power":
            return bool(self._order) and not (graph.number(node.arguments[1]) or 0.5).is_integer()
        return node.operation in TESTS or (node.operation == "sqrt" and bool(self._order))


def _ids(node: Node) -> Ids:
    return np.arange(node.start, node.start + node.size, dtype=np.int32)


def _is_sum_or_product(graph: Graph, node: Node) -> bool:
    """JAX adds in float32, so its sum overflows in the cast that follows."""
    while node.operation == "cast":
        node = graph.node_of(node.arguments[0][0])
    return node.operation in ("sum", "add", "square", "multiply", "power")


def _mean_count(graph: Graph) -> int:
    """The terms of the mean that the loss ends in, constant factors aside."""
    ids = graph.marks["loss"]
    while len(ids) == 1 and (node := graph.node_of(ids[0])).arguments:
        arguments = [argument[ids - node.start] for argument in node.arguments]
        if node.operation == "mean":
            count = graph.number(graph.node_of(arguments[0][0]).arguments[1]) or 1
            return int(count) if count <= _LARGEST_MEAN else 1
        varying = [argument for argument in arguments if graph.number(argument) is None]
        if len(varying) != 1 or node.operation not in ("cast", "fused", *_LINEAR):
            break
        ids = varying[0]
    return 1
