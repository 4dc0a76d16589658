"""Follows values through an operation that only moves them: an index, a stack, a masked write.

Equal values say nothing of where an element came from, and a softmax of 1 and 0 looks like a copy.
So the operation is run again with a distinct tag in place of each value.
"""

from collections.abc import Callable, Sequence

import numpy as np

from lossprobe.graph.trace import Array, Node, Nodes, same, shaped

Rerun = Callable[[list[Array]], Array]
"""The operation, on float64 stand-ins for its operands."""


def moved(rerun: Rerun, operands: Sequence[Nodes], result: Array) -> Nodes | None:
    """None if the operation computes something."""
    values = result.astype(np.float64).ravel().tolist()
    varying = dict.fromkeys(
        node for operand in operands for node in operand.flat if node.operation != "constant"
    )
    if not varying:
        return shaped([Node("constant", value) for value in values], result.shape)
    # Between 1/4 and 3/4, where no function saturates, and exact in float32.
    odd = 2 * np.random.default_rng(0).choice(1 << 22, len(varying), replace=False) + 1
    tags = dict(zip(varying, (0.25 + odd / 2**24).tolist(), strict=True))
    stand_ins = [
        np.reshape([tags.get(node, node.computed) for node in operand.flat], operand.shape)
        for operand in operands
    ]
    try:
        tagged = np.asarray(rerun(stand_ins), np.float64).reshape(result.shape).ravel()
    except Exception:  # whatever a library raises for values or types that it cannot take
        return None
    by_tag = {tag: node for node, tag in tags.items()}
    rounded = tagged.astype(result.dtype).astype(np.float64)
    nodes = [
        by_tag.get(tag) or Node("constant", constant)
        for tag, constant in zip(tagged.tolist(), rounded.tolist(), strict=True)
    ]
    agrees = all(map(same, (node.computed for node in nodes), values))
    return shaped(nodes, result.shape) if agrees else None
