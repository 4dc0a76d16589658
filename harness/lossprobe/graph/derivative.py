"""The derivative of a graph, by the chain rule in reverse. The candidate's own plays no part."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lossprobe.graph.compositions import sum_by_key
from lossprobe.graph.graph import Graph, Ids, Node, Symbol
from lossprobe.graph.operations import OPERATIONS


def sloped(node: Node) -> Sequence[Ids]:
    """The arguments to which a gradient passes."""
    slopes = OPERATIONS[node.operation].slopes if node.operation in OPERATIONS else ()
    pairs = zip(node.arguments, slopes, strict=False)
    return [argument for argument, slope in pairs if slope is not None]


def differentiate(graph: Graph, outputs: Ids, inputs: Ids) -> Ids:
    """Adds the slopes of the outputs' sum to the graph. Each is undefined where its output is."""
    varies = graph.descendants(graph.mask(inputs), sloped)
    pending: dict[Node, list[tuple[Ids, Ids]]] = defaultdict(list)

    def send(targets: Ids, slopes: Symbol) -> None:
        for node, own in graph.by_node(targets):
            pending[node].append((targets[own], slopes.ids[own]))

    nodes, gradient = list(graph.nodes), np.full(graph.size, graph.constant(0).ids)
    send(outputs, 1 + 0 * Symbol(graph, outputs))
    for node in reversed(nodes):
        if node not in pending:
            continue
        targets, terms = map(np.concatenate, zip(*pending.pop(node), strict=True))
        targets, upstream = sum_by_key(targets, Symbol(graph, terms))
        if node.operation not in OPERATIONS:
            gradient[targets] = upstream.ids
            continue
        arguments = [argument[targets - node.start] for argument in node.arguments]
        for argument, rule in zip(arguments, OPERATIONS[node.operation].slopes, strict=True):
            if rule is None or not (live := varies[argument]).any():
                continue
            if callable(rule):
                at = (Symbol(graph, ids[live]) for ids in (targets, *arguments))
                send(argument[live], graph.chain(upstream[live], rule(graph, *at)))
            else:
                send(argument[live], upstream[live] if rule == 1 else -upstream[live])
    return gradient[inputs]
