"""Follows a dot product, a matrix product or an einsum, by running it on symbols."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossprobe.graph.trace import Array, Node, Nodes, Trace, shaped


@dataclass(frozen=True, eq=False)
class _Symbol:
    """A product of factors, or else a sum of two symbols."""

    factors: tuple[Node, ...] = ()
    addends: tuple["_Symbol", ...] = ()

    def __mul__(self, other: "_Symbol") -> "_Symbol":
        return _Symbol(self.factors + other.factors)

    def __add__(self, other: "_Symbol") -> "_Symbol":
        return _Symbol(addends=(self, other))

    def __radd__(self, zero: int) -> "_Symbol":
        return self

    def conjugate(self) -> "_Symbol":
        return self

    def terms(self) -> Iterator[tuple[Node, ...]]:
        pending = [self]
        while pending:
            symbol = pending.pop()
            pending += reversed(symbol.addends)
            if symbol.factors:
                yield symbol.factors


def contracted(
    trace: Trace,
    name: str,
    contract: Callable[..., Any],
    operands: Sequence[Nodes],
    result: Array,
    **place: Any,
) -> Nodes:
    """`contract` is the NumPy function that does the same to the operands."""
    symbols = (
        shaped([_Symbol((node,)) for node in operand.flat], operand.shape) for operand in operands
    )
    sums = [list(symbol.terms()) for symbol in np.ravel(contract(*symbols))]
    factors = np.array(sums, object)  # by result, term and factor
    values = np.reshape([node.computed for node in factors.flat], factors.shape)
    with trace.modelling(name):
        products = trace.reduction(
            "product", factors, -1, values.prod(axis=-1).astype(result.dtype), **place
        )
    return trace.reduction("sum", products, -1, result, kernel=name, **place)
