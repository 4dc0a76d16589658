"""Runs one call under its library's capture."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from lossprobe.backends.capture import Capture, Operand
from lossprobe.calling.caller import PATIENCE_SECONDS, Caller
from lossprobe.errors import Uncaptured
from lossprobe.graph.graph import Graph, Node
from lossprobe.loading.sources import Source
from lossprobe.scoring.floats import Array, snap
from lossprobe_references.formats import FLOAT32, Format

Constants = dict[tuple[Source, float], list[float]]
"""For a line and a rounded constant, each such constant in turn as it was written."""


def capture_call(
    caller: Caller, arrays: Sequence[Array], continuous: Sequence[bool], by: Sequence[int] = ()
) -> Graph:
    """The caller's quantity, as its library computes it. Raises `Uncaptured` or `Raised`.

    `by` are the arguments whose gradient a value will be differentiated for.
    """
    library, capture = caller.adapter.name, Capture()
    if find_spec(module := f"lossprobe.backends.{library}.capture") is None:
        raise Uncaptured(
            f"operations are captured in NumPy, torch, JAX and TensorFlow, not {library}"
        )

    def run() -> Graph:
        natives = [caller.adapter.to_native(array.copy()) for array in arrays]
        for at in by if library == "torch" and not caller.derivatives else ():
            natives[at] = natives[at].requires_grad_().clone()
        ids = [capture.input(*pair) for pair in zip(arrays, continuous, strict=True)]
        inputs = [*zip(natives, ids, strict=True)]
        outputs = import_module(module).run(
            capture, caller.one_call, inputs, bool(caller.derivatives)
        )
        if caller.negates:
            outputs = [
                Operand(-one.values, capture.apply("negative", [one], -one.values))
                for one in outputs
            ]
        return capture.finish(outputs)

    graph: Graph = caller.guarded(run, PATIENCE_SECONDS)
    return graph


def _scalars(graph: Graph) -> dict[Source, list[Node]]:
    found = defaultdict(list)
    for node in graph.nodes:
        if node.operation == "constant" and node.size == 1 and node.site.step > 0:
            found[node.site.source].append(node)
    return found


def _value(node: Node) -> float:
    assert node.values is not None
    return float(node.values[0])


def written_constants(narrow: Graph, wide: Graph, format: Format) -> Constants:
    """A library may round a constant before it is seen: 1e-8 is 0 in float16.

    The same call in float64 shows it as it was written.
    """
    constants: Constants = defaultdict(list)
    in_wide = _scalars(wide)
    for source, nodes in _scalars(narrow).items():
        if len(nodes) == len(in_wide[source]):
            for rounded, written in zip(
                map(_value, nodes), map(_value, in_wide[source]), strict=True
            ):
                # Not a limit of the format, such as its smallest normal.
                same = (
                    rounded in (snap(written, format), snap(written, FLOAT32))
                    and abs(written) > 1e-100
                )
                constants[source, rounded].append(written if same else rounded)
    return constants


def restore_constants(graph: Graph, constants: Constants) -> None:
    for source, nodes in _scalars(graph).items():
        seen = Counter[float]()
        for node in nodes:
            if written := constants.get((source, rounded := _value(node))):
                node.values = np.array([written[seen[rounded] % len(written)]])
                seen[rounded] += 1
