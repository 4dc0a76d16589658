"""Finds the operation that does the damage, by evaluating a trace with parts of it made exact.

Let every operation up to step k give what it really computed, and every later one be exact. The
guilty step is the last k at which the outcome turns from good to as bad as the real one. An
overflow in a discarded branch never turns it, so it is never blamed. If the outcome is bad even
with every step exact, the fault is in the formula: a clamp, an epsilon, a kink, or 0 * inf.
"""

import bisect
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lossprobe.diagnose.steps import Opaque, Step
from lossprobe.graph.operations import apply
from lossprobe_references.precision import Context, Real

FUSED = {"fused", "sigmoid", "log_sigmoid"}
"""Several steps in one kernel. If one is at fault, which step is not ours to say."""
_SUMS = ("add", "subtract", "sum", "mean")
# The last argument, at or below which a logarithm is undefined.
_LOGARITHMS = {
    **dict.fromkeys(("log", "xlogy"), 0),
    **dict.fromkeys(("log1p", "xlog1py"), -1),
}
_SATURATING = ("sigmoid", "tanh", "softmax")
_EXTREMA = ("maximum", "minimum")
_LARGEST_EPSILON = 1e-3
_ROUNDING_ULPS = (
    16  # past this, an operation is at fault in itself, however small its inputs' errors
)
_MOST_SCANNED = 100  # steps; each try evaluates the whole trace, so a long loop is bisected
_LOPSIDED = 4  # an addend this many times the smaller loses its last bits


class Blame(NamedTuple):
    node: Step
    cause: str
    reason: str


class ExactTrace:
    """`misses(value)` says by how many budgets an outcome misses the truth; 1 or less is good."""

    def __init__(
        self, steps: list[Step], output: Step, mp: Context, misses: Callable[[Real], float]
    ) -> None:
        self._steps, self._output, self._mp, self._misses = steps, output, mp, misses
        needed = self._ancestors(_used)
        self.live = [node for node in steps if node in needed]
        self.seen = [node for node in self.live if not node.modelled]
        for node in self.live:
            if node.operation == "unknown":
                raise Opaque(f"there is no exact model of its {node.name}", node)
        self.exact = self._values({})

    def _ancestors(self, parents: Callable[[Step], tuple[Step, ...]]) -> set[Step]:
        needed = {self._output}
        for node in reversed(self._steps):
            if node in needed:
                needed.update(parents(node))
        return needed

    def _values(
        self, forced: Mapping[Step, Step | float], nodes: list[Step] | None = None
    ) -> dict[Step, Real]:
        """Exact values, but for nodes forced to a float or to another node's value."""
        values: dict[Step, Real] = {}

        def read(node: Step | float) -> Real:
            if isinstance(node, float):
                return self._mp.mpf(node)
            if node in values:
                return values[node]
            return self._mp.mpf(node.computed if node.written is None else node.written)

        for node in nodes or self.live:
            if node in forced:
                values[node] = read(forced[node])
            elif node.operation == "where":
                values[node] = read(node.arguments[0])
            elif node.operation != "unknown":
                values[node] = apply(self._mp, node.operation, [*map(read, node.arguments)])
        return values

    def _outcome(
        self, forced: Mapping[Step, Step | float], nodes: list[Step] | None = None
    ) -> float:
        return self._misses(
            self._values(forced, nodes).get(self._output, self._mp.mpf(self._output.computed))
        )

    def local(self, node: Step) -> Real:
        """What the operation should have given for the arguments that it got."""
        return self._values({}, [*(node for node in self.live if node.modelled), node])[node]

    def blame(self) -> list[Blame]:
        """The first operation that does the damage, then those that carry it further."""
        real = self._misses(self._mp.mpf(self._output.computed))
        threshold = real if math.isinf(real) else max(1, real / 4)
        first = (
            self._blame_formula()
            if self._outcome({}) >= threshold
            else self._blame_rounding(threshold)
        )
        if not first and not self._depends_on_inputs():
            raise Opaque("its result does not come from traced operations on its inputs")
        if not first:
            raise Opaque(
                "even in exact arithmetic the traced operations give another value, and no one of "
                "them is the reason"
            )
        tainted, later = {first[0].node}, {blame.cause: blame for blame in first}
        for node in self.live:
            if not tainted.isdisjoint(_used(node)):
                tainted.add(node)
        for mishap in self._mishaps():
            if mishap.node in tainted:
                later.setdefault(mishap.cause, mishap)
        return list(later.values())

    def _depends_on_inputs(self) -> bool:
        """Compiled code fills an array unseen, and the values then look like constants."""
        return any(
            ancestor.operation == "input" for ancestor in self._ancestors(lambda it: it.arguments)
        )

    def _mishaps(self) -> list[Blame]:
        """Undefined steps, but for those inside a kernel that was seen to recover from them."""
        spoiled = {node.site.step for node in self.seen if not math.isfinite(node.computed)}
        found = (self._undefined(node) for node in self.live if node.site.step in spoiled)
        return [blame for blame in found if blame]

    def _blame_rounding(self, threshold: float) -> list[Blame]:
        def up_to(step: int, also: list[Step] = []) -> float:  # noqa: B006
            return self._outcome(
                {node: node.computed for node in self.seen if node.site.step < step or node in also}
            )

        steps = sorted({node.site.step for node in self.seen}, reverse=True)
        if len(steps) > _MOST_SCANNED:
            steps = steps[bisect.bisect(steps, False, key=lambda step: up_to(step) < threshold) :]
        step = next((step for step in steps if up_to(step) < threshold), None)
        suspects = [node for node in self.seen if node.site.step == step]
        if step is None:
            return []
        if len(suspects) > 64:  # a running sum: the damage is spread over all of it
            suspects = suspects[-1:]
        node = max(reversed(suspects), key=lambda suspect: up_to(step, [suspect]))
        if up_to(step, [node]) < threshold:  # it takes several: blame the one that tips it
            counts = (
                n for n in range(len(suspects)) if up_to(step, suspects[: n + 1]) >= threshold
            )
            node = suspects[next(counts, -1)]
        local, format = self.local(node), node.format
        if mishap := self._undefined(node):
            return [mishap]
        inside = node.operation in FUSED and not format.overflows(local)
        if math.isinf(node.computed) and self._mp.isfinite(local) and not inside:
            return [Blame(node, "overflow", f"its result is beyond the largest {format.name}")]
        if local and abs(local) < format.smallest_normal:
            return [
                Blame(node, "underflow", f"its result is below the smallest normal {format.name}")
            ]
        if not math.isfinite(node.computed) or format.error(node.computed, local) > _ROUNDING_ULPS:
            if node.operation in FUSED:
                raise Opaque(f"the damage is done inside its fused {node.name}", node)
            cause = "absorption" if node.operation in ("sum", "mean") else "inaccuracy"
            return [Blame(node, cause, "it is far from what its own arguments give")]
        return self._blame_magnified(node)

    def _blame_magnified(self, node: Step) -> list[Blame]:
        """An ordinary rounding, which something later turns into a large error."""
        sizes = sorted(abs(argument.computed) for argument in node.operands())
        lopsided = node.operation in _SUMS and len(sizes) > 1 and sizes[0] * _LOPSIDED <= sizes[-1]
        saturated = node.name in _SATURATING and abs(node.computed) > 1 - 1 / _LOPSIDED
        blames = []
        if lopsided:
            lost = "all" if abs(node.computed) == sizes[-1] else "the last digits"
            blames.append(
                Blame(node, "absorption", f"the larger term swallows {lost} of the smaller")
            )
        elif saturated:
            blames.append(
                Blame(
                    node, "absorption", "its result is so near 1 that the distance is rounded away"
                )
            )

        nudged = self._values({node: node.computed})

        def drift(later: Step) -> Real:
            exact = self.exact.get(later, 0)
            return abs(nudged[later] / exact - 1) if exact and later in nudged else 0

        def gain(later: Step) -> Real:
            before = max(map(drift, _used(later)), default=0)
            return drift(later) / before if before and self._mp.isfinite(drift(later)) else 0

        magnifier = max(self.live, key=gain)
        if gain(magnifier) > 2:
            if magnifier.operation in _SUMS or magnifier.name.endswith("_backward"):
                blames.append(
                    Blame(
                        magnifier,
                        "cancellation",
                        "nearly equal terms cancel, leaving an earlier rounding",
                    )
                )
            elif not blames:
                blames.append(
                    Blame(magnifier, "amplification", "it magnifies the rounding of its argument")
                )
        return blames or [
            Blame(
                node,
                "rounding",
                "small errors add up, and this one takes the total over the budget",
            )
        ]

    def _undefined(self, node: Step) -> Blame | None:
        values = [used.computed for used in _used(node)]
        if (
            any(map(math.isnan, values))
            or math.isfinite(node.computed)
            or node.operation == "fused"
        ):
            return None
        if node.operation in _LOGARITHMS and values[-1] <= _LOGARITHMS[node.operation]:
            return Blame(node, "log of zero", "it takes the logarithm of zero, or less")
        if math.isnan(node.computed):
            if node.operation in _SUMS:
                return Blame(node, "inf - inf", "infinities of opposite sign meet")
            if node.operation == "divide":
                return Blame(
                    node, "0/0" if values[1] == 0 else "inf/inf", "the quotient is undefined"
                )
            if self._mp.isnan(self.local(node)) and all(map(math.isfinite, values)):
                return Blame(node, "domain error", "it has no real value for this argument")
            if any(map(math.isinf, values)):
                return Blame(node, "0*inf", "zero times an infinity is NaN")
            return None
        if node.operation in ("divide", "reciprocal", "power") and 0 in values:
            return Blame(node, "division by zero", "it divides by zero")
        return None

    def _blame_formula(self) -> list[Blame]:
        if not self._mp.isfinite(self.exact.get(self._output, 0)):
            # With an infinite input or a probability of 0, the exact values are infinite too.
            mishaps = self._mishaps()
            nans = [mishap for mishap in mishaps if math.isnan(mishap.node.computed)]
            # An infinite slope, as a root has at 0, is the cause of the NaN that it leads to.
            steep = nans and nans[0].node.site.backward
            return mishaps[:1] if steep or not nans else nans[:1]
        everything = self._steps
        detours = [detour for detour in map(_detour, everything) if detour]
        for chosen in (
            *([detour] for detour in detours),
            *(
                [detour for detour in detours if detour[0].cause == cause]
                for cause in ("clamp", "epsilon")
            ),
        ):
            if chosen and self._outcome({blame.node: to for blame, to in chosen}, everything) <= 1:
                # Of several that must all go, the one whose removal matters most.
                return [
                    min(
                        chosen,
                        key=lambda detour: self._outcome({detour[0].node: detour[1]}, everything),
                    )[0]
                ]
        # A derivative's trace holds only the consequences of the forward step.
        if any(node.site.backward for node in everything):
            forward = [node for node in everything if not node.site.backward]
            for node in (step for step in forward if not step.modelled):
                values = [argument.computed for argument in node.arguments]
                if (node.operation == "abs" and values[0] == 0) or (
                    node.operation in _EXTREMA and values == [0, 0]
                ):
                    return [
                        Blame(
                            node,
                            "kink",
                            "it has a kink at 0, where autodiff picks a slope that the others do "
                            "not make up for",
                        )
                    ]
            return [
                blame for blame, _ in detours if blame.cause == "clamp" and blame.node in forward
            ][:1]
        return []


def _used(node: Step) -> tuple[Step, ...]:
    return node.arguments[:1] if node.operation == "where" else node.arguments


def _is_constant(node: Step) -> bool:
    return node.operation == "constant" or (
        node.operation in ("cast", "subtract", "negative")
        and all(map(_is_constant, node.arguments))
    )


def _detour(node: Step) -> tuple[Blame, Step] | None:
    """A way in which the node departs from the plain formula, and the node that it should equal."""
    constants = [argument for argument in node.arguments if _is_constant(argument)]
    others = [argument for argument in node.arguments if argument not in constants]
    chosen = node.modelled or not node.site.backward  # autodiff only repeats the forward choice
    if node.operation == "where" and chosen and node.arguments[1] in others:
        cause = "clamp" if node.arguments[0] in constants else "branch"
        lost = node.arguments[1].computed
        reason = (
            f"it puts a constant in place of {'the value' if math.isfinite(lost) else lost}"
            if cause == "clamp"
            else "it takes a branch that is not accurate here"
        )
        return Blame(node, cause, reason), node.arguments[1]
    if len(constants) != 1 or len(others) != 1:
        return None
    rounded, (value,) = constants[0].computed, others
    bound = constants[0].written or rounded
    if node.operation in _EXTREMA and bound and node.computed == rounded:
        return Blame(node, "clamp", f"it holds its argument at {bound:.9g}"), value
    if node.operation in ("add", "subtract") and 0 < abs(bound) <= _LARGEST_EPSILON:
        return Blame(node, "epsilon", f"the added {bound:.3g} changes the function"), value
    return None
