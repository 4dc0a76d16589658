"""A forward and a backward pass over the graph of one large call, in arrays of balls."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lossprobe.graph.graph import Graph, Ids
from lossprobe.graph.operations import MARKERS, OPERATIONS
from lossprobe.oracle.arrays import HUGE, ROUNDING, Ball, Operations, lift
from lossprobe.scoring.floats import Floats

_STRETCH = 1 << 14  # scalars at a time, so that the temporaries stay in the cache
_OPERATIONS = Operations()


def _index(ids: Ids) -> Any:
    """A slice where the ids are evenly spaced, as most are: that saves the copy."""
    first, last = int(ids[0]), int(ids[-1])
    step = (last - first) // max(len(ids) - 1, 1)
    if step > 0 and (ids[1:] - ids[:-1] == step).all():
        return slice(first, last + 1, step)
    return ids.astype(np.intp)


class _Store:
    """A ball for each scalar of a graph."""

    def __init__(self, size: int) -> None:
        self.mid, self.radius = np.zeros(size), np.zeros(size)

    def __getitem__(self, index: Any) -> Ball:
        radius = self.radius[index]
        return Ball(self.mid[index], radius if (radius != 0).any() else None)

    def __setitem__(self, index: Any, ball: Ball) -> None:
        self.mid[index] = ball.mid
        if ball.radius is not None:
            self.radius[index] = ball.radius


def _stretches(size: int) -> list[slice]:
    return [slice(first, min(first + _STRETCH, size)) for first in range(0, size, _STRETCH)]


def _exactly(values: Any) -> Ball:
    finite = np.nan_to_num(values, posinf=HUGE, neginf=-HUGE)
    return Ball(finite, np.where(np.isnan(values), np.nan, 0) if np.isnan(values).any() else None)


class Passes:
    """The true values of a graph at these inputs, and on request the true gradient."""

    def __init__(self, graph: Graph, inputs: Sequence[Floats]) -> None:
        self._graph, self._values = graph, _Store(graph.size)
        self.weight = 1.0
        """After `gradient`, the share that one term of the loss's last sum has in the loss."""
        values = self._values
        for ids, array in zip(graph.inputs, inputs, strict=True):
            values[_index(ids)] = Ball(array) if np.isfinite(array).all() else _exactly(array)
        for node in graph.nodes:
            if node.operation == "constant":
                values[node.span] = _exactly(node.values)
            elif node.arguments:
                operation = getattr(_OPERATIONS, node.operation)
                for part in _stretches(node.size):
                    arguments = (values[_index(ids[part])] for ids in node.arguments)
                    values[node.start + part.start : node.start + part.stop] = operation(*arguments)

    def of(self, ids: Ids) -> Ball:
        return self._values[ids]

    def gradient(self, loss: Ids, by: Sequence[int]) -> Ball:
        """Of the sum of `loss`, by these arguments. `graph.derivative` has the same rules."""
        graph, values, slopes = self._graph, self._values, _Store(self._graph.size)
        inputs, varying = np.concatenate([graph.inputs[at] for at in by]), self._varying(by)
        _add(slopes, loss, 1 + 0 * values[loss])
        weighed = len(loss) > 1
        for node in reversed(graph.nodes):
            if not node.arguments or node.start not in varying:
                continue
            for part in _stretches(node.size):
                own: Any = slice(node.start + part.start, node.start + part.stop)
                upstream, arguments = slopes[own], [ids[part] for ids in node.arguments]
                live = ~upstream.is_zero
                if not live.any():
                    continue
                if not live.all():
                    own, arguments = np.flatnonzero(live) + own.start, [a[live] for a in arguments]
                    upstream = slopes[own]
                if not weighed and node.size > 1:
                    self.weight, weighed = float(np.abs(upstream.mid).max()), True
                for ids, slope in self._slopes(node.operation, own, arguments, upstream):
                    _add(slopes, ids, slope)
        return slopes[inputs]

    def _slopes(self, name: str, own: Any, arguments: list[Ids], upstream: Ball) -> Any:
        if name in MARKERS or name == "unknown":
            yield arguments[0], upstream if name in MARKERS else _OPERATIONS.unknown(upstream)
            return
        at: list[Ball] = []
        for ids, rule in zip(arguments, OPERATIONS[name].slopes, strict=True):
            if callable(rule):
                at = at or [self._values[own], *(self._values[_index(one)] for one in arguments)]
                yield ids, _OPERATIONS.chain(upstream, lift(rule(_OPERATIONS, *at)))
            elif rule is not None:
                yield ids, upstream if rule == 1 else -upstream

    def _varying(self, by: Sequence[int]) -> set[int]:
        """The first ids of the nodes that may depend on these arguments."""
        graph, found = self._graph, {int(self._graph.inputs[at][0]) for at in by}
        for node in graph.nodes:
            small = (ids for ids in node.arguments if node.size < _STRETCH)
            sources = (source.start for ids in small for source, _ in graph.by_node(ids))
            if (node.arguments and node.size >= _STRETCH) or not found.isdisjoint(sources):
                found.add(node.start)
        return found


def _add(store: _Store, ids: Ids, terms: Ball) -> None:
    """An id may stand many times. Each addition rounds by a share of the total so far."""
    index = _index(ids)
    if isinstance(index, slice) or np.diff(np.sort(ids)).all():
        store.mid[index] = total = store.mid[index] + terms.mid
        store.radius[index] += terms.reach + ROUNDING * np.abs(total)
        return
    heads = np.flatnonzero(np.append(True, index[1:] != index[:-1]))
    mid, radius = (np.broadcast_to(part, index.shape) for part in (terms.mid, terms.reach))
    if len(heads) < len(index):  # runs, as a broadcast gives
        radius = np.add.reduceat(radius + ROUNDING * len(index) * np.abs(mid), heads)
        mid, index = np.add.reduceat(mid, heads), index[heads]
    most = int(np.unique_counts(index).counts.max())
    np.add.at(
        store.radius, index, radius + ROUNDING * (most * np.abs(mid) + np.abs(store.mid[index]))
    )
    np.add.at(store.mid, index, mid)
