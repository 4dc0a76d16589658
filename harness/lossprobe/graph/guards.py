"""Finds the epsilons and clamps that keep a logarithm off its pole, and leaves them out.

A floor under a scale, or a constant above and below a fraction, belongs to the formula. Both are
told by their part in a denominator.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from lossprobe.graph.graph import Graph, Ids, Mask, Node, Symbol, copy

POLES = {"log": 0, "log1p": 0, "arctanh": 0, "xlogy": 1, "xlog1py": 1, "floored_bce": 0}
"""Operations like a logarithm, and the argument that has the pole."""
_ARITHMETIC = (
    *("add", "subtract", "multiply", "divide", "negative", "square", "reciprocal", "abs"),
    *("maximum", "minimum", "stop_gradient"),
)
_SATURATING = ("exp", "sigmoid", "tanh")


class Guard(NamedTuple):
    node: int
    """The node's first id."""
    kept: int
    """The argument that is guarded."""
    avoidable: bool
    """Whether it stands behind an exponential, so that the formula has no pole without it."""


def arithmetic(node: Node) -> Sequence[Ids]:
    if node.operation == "where":
        return node.arguments[1:]
    return node.arguments if node.operation in _ARITHMETIC else ()


def _algebraic(node: Node) -> Sequence[Ids]:
    """A library may capture `x ** 2` as a power, and not as a square."""
    return node.arguments[:1] if node.operation in ("power", "sqrt") else arithmetic(node)


def beside_pole(node: Node) -> Sequence[Ids]:
    return [ids for at, ids in enumerate(node.arguments) if at != POLES.get(node.operation)]


def denominators(graph: Graph, among: Mask) -> list[Ids]:
    quotients = (node for node in graph.nodes if node.operation in ("divide", "reciprocal"))
    inverses = (
        node
        for node in graph.nodes
        if node.operation == "power" and (graph.number(node.arguments[1]) or 0) < 0
    )
    return [
        *(node.arguments[-1][among[node.span]] for node in quotients),
        *(node.arguments[0][among[node.span]] for node in inverses),
    ]


def may_have_guards(graph: Graph, tiny: float) -> bool:
    """A quick test, which saves a large graph the search."""
    operations = {node.operation for node in graph.nodes}
    return "floored_bce" in operations or (
        not operations.isdisjoint(POLES)
        and any(
            _guarded_argument(graph, node, tiny) is not None
            for node in graph.nodes
            if node.operation in ("add", "subtract", "maximum", "minimum", "where")
        )
    )


def find_guards(graph: Graph, log_probabilities: Sequence[Ids], tiny: float) -> list[Guard]:
    """The exponential of a log-probability counts as an input. `tiny` is the largest guard."""
    poles = (
        node.arguments[POLES[node.operation]] for node in graph.nodes if node.operation in POLES
    )
    logged = graph.ancestors(graph.mask(*poles), arithmetic)
    unlogged = graph.ancestors(graph.mask(graph.marks["outputs"]), beside_pole)
    scales = graph.ancestors(graph.mask(*denominators(graph, unlogged)), arithmetic)
    given, saturated = graph.mask(*log_probabilities), graph.mask()
    varies = graph.descendants(graph.mask(*graph.inputs))
    for node in graph.nodes:
        if node.operation in _SATURATING:
            saturated[node.span] = varies[node.span] & ~given[node.arguments[0]]
    graph.descendants(saturated, _algebraic)
    smoothing, guards = _smoothing(graph), []
    for node in graph.nodes:
        if node.operation == "floored_bce":
            kept: int | None = 0
        elif logged[node.span].any() and not scales[node.span].any() and node not in smoothing:
            kept = _guarded_argument(graph, node, tiny)
        else:
            continue
        if kept is not None and varies[node.arguments[kept]].any():
            guards.append(Guard(node.start, kept, bool(saturated[node.arguments[kept]].any())))
    return guards


def _smoothing(graph: Graph) -> set[Node]:
    """The sums that add one constant above and below a fraction."""
    found: set[Node] = set()
    for node in graph.nodes:
        if node.operation == "divide":
            sums = [graph.node_of(argument[0]) for argument in node.arguments]
            above, below = (
                {graph.number(ids) for ids in part.arguments if part.operation == "add"} - {None}
                for part in sums
            )
            found.update(sums if above & below else ())
    return found


def _guarded_argument(graph: Graph, node: Node, tiny: float) -> int | None:
    numbers = [graph.number(argument) for argument in node.arguments][-2:]
    if len(numbers) < 2 or numbers.count(None) != 1:
        return None
    kept = len(node.arguments) - 2 + numbers.index(None)
    size = abs(numbers[0] or numbers[1] or 0)
    if not 0 < min(size, abs(size - 1)) <= tiny:
        return None
    if node.operation == "where":  # a clamp, if the condition is on the value itself
        tested = graph.ancestors(graph.mask(node.arguments[0]))
        return kept if tested[node.arguments[kept]].all() else None
    if node.operation in ("add", "subtract"):
        term = graph.node_of(node.arguments[kept][0])
        weights = (graph.number(ids) or 0 for ids in term.arguments if term.operation == "multiply")
        # As in 0.99 * p + 0.01 / classes, which mixes in a uniform distribution on purpose.
        return None if any(0.5 < weight < 1 - tiny for weight in weights) else kept
    return kept if node.operation in ("maximum", "minimum") else None


def without(graph: Graph, guards: Collection[Guard]) -> Graph:
    kept = {guard.node: guard.kept for guard in guards}

    def change(new: Graph, node: Node, arguments: list[Symbol]) -> Symbol:
        if node.start not in kept:
            return copy(new, node, arguments)
        if node.operation == "floored_bce":
            p, z = arguments
            return -new.xlogy(z, p) - new.xlog1py(1 - z, -p)
        if node.operation not in ("add", "subtract"):
            return arguments[kept[node.start]]
        constant = 1 - kept[node.start]  # 0 with an epsilon, or 1 with an epsilon folded in
        arguments[constant] = new.constant(np.rint(new.number(arguments[constant].ids) or 0))
        return new.apply(node.operation, *arguments)

    return graph.rewritten(change)
