"""A captured call as single steps, each with the value that it computed."""

import math
from dataclasses import dataclass

from lossprobe.graph.graph import Graph, Node, Site
from lossprobe.graph.operations import apply
from lossprobe.scoring.floats import snap
from lossprobe_references.formats import FLOAT32, FLOAT64, FORMATS, Format
from lossprobe_references.precision import Real, context

_MOST_STEPS = 200_000


class Opaque(Exception):
    """No operation can be blamed."""

    def __init__(self, reason: str, step: Step | None = None) -> None:
        super().__init__(reason)
        self.step = step


@dataclass(frozen=True, eq=False)
class Step:
    operation: str
    computed: float
    arguments: tuple[Step, ...] = ()
    """For `where`, the branch that was taken and then the other."""
    site: Site = Site()  # noqa: RUF009 (a tuple)
    written: float | None = None
    """A constant before it was rounded."""

    @property
    def name(self) -> str:
        return self.site.kernel or self.operation

    @property
    def format(self) -> Format:
        return FORMATS.get(self.site.dtype, FLOAT64)

    @property
    def modelled(self) -> bool:
        return bool(self.arguments) and not self.site.seen

    def operands(self) -> list[Step]:
        """The arguments as the candidate gave them."""
        pending, found, inside = list(reversed(self.arguments)), [], set()
        while pending:
            step = pending.pop()
            if not step.modelled:
                found.append(step)
            elif step not in inside:
                inside.add(step)
                pending += reversed(step.arguments)
        if not inside:
            return found
        return [step for step in dict.fromkeys(found) if step.operation != "constant"]


def steps_of(graph: Graph) -> tuple[list[Step], list[Step]]:
    """The operations in order, and the outputs. Comparisons and integers become constants."""
    inputs = [node.values for node in graph.nodes if node.operation == "input"]
    graph, _ = graph.merged(inputs)  # type: ignore[arg-type]
    if graph.size > _MOST_STEPS:
        raise Opaque("the witness is too large to trace")
    made: list[Step] = []
    for node in graph.nodes:
        columns = [argument.tolist() for argument in node.arguments]
        for at in range(node.size):
            made.append(_step(node, at, tuple(made[column[at]] for column in columns)))
    steps = [step for step in dict.fromkeys(made) if step.arguments]
    return steps, [made[scalar] for scalar in graph.marks["outputs"].tolist()]


def _step(node: Node, at: int, arguments: tuple[Step, ...]) -> Step:
    site, format = node.site, FORMATS.get(node.site.dtype)
    if node.operation == "stop_gradient":
        return arguments[0]
    if node.values is not None:
        value = float(node.values[at])
    else:  # inside a kernel, which works in float32 at the least
        mp = context()
        exact = (
            mp.nan
            if node.operation == "unknown"
            else apply(mp, node.operation, [mp.mpf(one.computed) for one in arguments])
        )
        value = (FLOAT32 if format and format.bits <= 32 else FLOAT64).round(exact)
    if node.operation == "constant":
        rounded = float(snap(value, format)) if format else value
        return Step("constant", rounded if math.isfinite(rounded) else value, (), Site(), value)
    if node.operation == "input" or format is None:
        return Step(
            "input" if node.operation == "input" else "constant", value, (), Site(dtype=site.dtype)
        )
    if node.operation == "where":
        arguments = arguments[1:] if arguments[0].computed else arguments[:0:-1]
    return Step(node.operation, value, arguments, site)


def first_mismodelled(steps: list[Step], within: float) -> Step | None:
    """The first step whose result is not what its meaning gives on the arguments that it got."""
    mp, local = context(), dict[Step, Real]()
    for step in steps:
        arguments = [local[one] if one.modelled else mp.mpf(one.computed) for one in step.arguments]
        if step.operation == "unknown":
            local[step] = mp.nan
            continue
        local[step] = exact = (
            arguments[0] if step.operation == "where" else apply(mp, step.operation, arguments)
        )
        scale = max(
            1,
            abs(exact),
            *(abs(one.computed) for one in step.operands() if math.isfinite(one.computed)),
        )
        if (
            step.site.seen
            and math.isfinite(step.computed)
            and abs(step.computed - exact) > within * scale
        ):
            return step
    return None
