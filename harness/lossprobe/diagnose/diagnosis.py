"""Traces the candidate at one point, and says which operation is at fault."""

import contextlib
import dataclasses
import linecache
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from lossprobe.calling.caller import PATIENCE_SECONDS, Raised
from lossprobe.diagnose.blame import ExactTrace
from lossprobe.diagnose.symptoms import plateau
from lossprobe.graph.trace import Node, Opaque, Trace, same
from lossprobe.loading.upload import shown
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator
from lossprobe.scoring.judge import Score
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Layout, Point
from lossprobe.workers.pool import Pool
from lossprobe_references.precision import Real, context, decimal
from lossprobe_reports import numbers
from lossprobe_reports.model import Cause, Diagnosis, Operation

_TRACED = ("numpy", "torch", "jax")
# Enough for 1 + exp(-|x|) to keep its tail, beside the whole range of the format.
_SPARE_BITS, _BITS_A_UNIT, _FARTHEST = 256, 3, 4000
_MOST_SHOWN = 60


@dataclass(frozen=True)
class Diagnose:
    case: Case
    point: Point

    def run(self) -> Diagnosis:
        looped = dataclasses.replace(self.case.convention, vmap=False)
        evaluator, point = Evaluator(dataclasses.replace(self.case, convention=looped)), self.point

        def output_at(x: float) -> float | None:
            moved = point.moved(x)
            with contextlib.suppress(Raised):
                return evaluator.output_at(moved) if self.case.allows(moved) else None
            return None

        score = self._score(point.got)
        diagnosis = Diagnosis(
            symptom=plateau(evaluator.expected, point, float(score.exact), output_at)
        )
        exact_trace, blames = None, []
        try:
            exact_trace = self._exact_trace(evaluator, score)
            if score.kind != Kind.OK:
                blames = exact_trace.blame()
        except Opaque as reason:
            place = reason.node and reason.node.source and f" at {_place(reason.node)}"
            diagnosis.untraced = f"{reason}{place or ''}"
        if exact_trace:
            diagnosis.operations = self._operations(exact_trace, {blame.node for blame in blames})
        diagnosis.causes = [
            Cause(cause, node.name, _place(node), _code(node), node.step, reason)
            for node, cause, reason in blames
        ]
        return diagnosis

    def _score(self, got: float) -> Score:
        return self.case.judge(self.point._replace(got=got))

    def _exact_trace(self, evaluator: Evaluator, score: Score) -> ExactTrace:
        caller, point, example = evaluator.caller, self.point, self.point.example
        if caller.adapter.name not in _TRACED:
            raise Opaque(
                "operations are traced in NumPy, torch and JAX, and it runs on "
                f"{caller.adapter.name}"
            )
        if point.layout != Layout():
            raise Opaque("it fails only in some array layouts")
        block = [array.astype(evaluator.dtype) for array in example.block(example.batch or 1)]
        if caller.convention.looped and caller.convention.reduction == "none":
            block = [array[0, ...] for array in block]
        trace, tracer = Trace(), import_module(f"lossprobe.backends.{caller.adapter.name}.tracer")

        def traced() -> Any:
            try:
                natives = caller.natives(block)
                return tracer.run(trace, caller.loss, *natives)
            except Opaque as reason:  # or the guard would take it for the candidate's exception
                return reason

        try:
            outputs = caller.guarded(traced, PATIENCE_SECONDS)
        except Raised as error:
            raise Opaque(f"it does not run under tracing ({error})") from None
        if isinstance(outputs, Opaque):
            raise outputs
        output: Node = outputs.flat[point.element or 0]
        sign = -1 if caller.negates else 1
        if (
            not same(sign * output.computed, point.got)
            and self._score(sign * output.computed).kind != score.kind
        ):
            raise Opaque(
                "one operation at a time it gives another result, so its compiler has a part in it"
            )

        sizes = [abs(value) for value in example.values[0] if math.isfinite(value)]
        reach = max(sizes, default=0) if example.is_scalar else np.ptp([0, *sizes]) * 2
        mp = context(
            _SPARE_BITS
            + 2 * evaluator.expected.format.emax
            + _BITS_A_UNIT * 64 * math.ceil(min(reach, _FARTHEST) / 64)
        )

        def misses(value: Real) -> float:
            if not mp.isfinite(value) or not mp.isfinite(score.exact):
                return 0 if mp.nstr(sign * value) == mp.nstr(score.exact) else math.inf
            if evaluator.expected.format.overflows(
                value
            ) and not evaluator.expected.format.overflows(score.exact):
                return math.inf
            # A note may be within the budget, and then the real error itself is the bar.
            allowed = min(evaluator.expected.budget, score.error / 2 or math.inf) * score.ulp
            return float(min(abs(sign * value - score.exact) / allowed, 1e300))

        exact_trace = ExactTrace(trace, output, mp, misses)
        if reach > _FARTHEST and misses(exact_trace.exact.get(output, mp.nan)) > 1:
            raise Opaque("the input is too large to evaluate exactly; try --at with a smaller one")
        return exact_trace

    def _operations(self, exact_trace: ExactTrace, blamed: set[Node]) -> list[Operation]:
        """For each step, the element that is blamed, or else the one with the largest error."""
        steps: dict[int, Operation] = {}
        blamed_steps = {node.step for node in blamed if not node.modelled}
        for node in exact_trace.seen:
            if node.step in blamed_steps and node not in blamed:
                continue
            exact, name = exact_trace.exact[node], node.format.name
            finite = math.isfinite(node.computed) and context().isfinite(exact)
            arguments = [
                numbers.shortest(
                    operand.computed, operand.format.name if operand.step > 0 else name
                )
                for operand in node.operands()
            ]
            listed = arguments[:1] if node.operation == "where" else arguments
            listed = listed if len(listed) <= 3 else [*listed[:2], "..."]
            operation = Operation(
                node.step,
                f"{node.name}({', '.join(listed)})",
                _place(node),
                numbers.shortest(node.computed, name),
                numbers.exact_text(decimal(context().mpf(exact)), 9),
                node.format.error(node.computed, exact) if finite else None,
            )
            known = steps.setdefault(node.step, operation)
            if known.ulp is not None and (operation.ulp is None or operation.ulp > known.ulp):
                steps[node.step] = operation
        return list(steps.values())[-_MOST_SHOWN:]


def _place(node: Node) -> str:
    if node.source is None:
        return "?"
    file, line = node.source
    return f"{shown(file)}:{line}" + " (backward)" * node.backward


def _code(node: Node) -> str:
    return linecache.getline(*node.source).strip() if node.source else ""


def diagnose(pool: Pool, tasks: Sequence[Diagnose]) -> list[Diagnosis]:
    return pool.map_or(tasks, lambda _, error: Diagnosis(untraced=f"tracing failed ({error})"))
