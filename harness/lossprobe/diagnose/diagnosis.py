"""Traces the candidate at one point, and says which operation is at fault."""

import contextlib
import dataclasses
import linecache
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lossprobe.calling.caller import Raised
from lossprobe.diagnose.blame import ExactTrace
from lossprobe.diagnose.steps import Opaque, Step, steps_of
from lossprobe.diagnose.symptoms import plateau
from lossprobe.errors import Uncaptured
from lossprobe.loading.upload import shown
from lossprobe.measure.case import Case
from lossprobe.measure.evaluator import Evaluator, evaluator_for
from lossprobe.scoring.judge import Score
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Layout, Point
from lossprobe.workers.pool import Pool
from lossprobe_references.precision import Real, context, decimal
from lossprobe_reports import numbers
from lossprobe_reports.model import Cause, Diagnosis, Operation

# Enough for 1 + exp(-|x|) to keep its tail, beside the whole range of the format.
_SPARE_BITS, _BITS_A_UNIT, _FARTHEST = 256, 3, 4000
_MOST_SHOWN = 60


@dataclass(frozen=True)
class Diagnose:
    case: Case
    point: Point

    def run(self) -> Diagnosis:
        looped = dataclasses.replace(self.case.convention, vmap=False)
        evaluator, point = (
            evaluator_for(dataclasses.replace(self.case, convention=looped)),
            self.point,
        )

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
            place = reason.step and reason.step.site.source and f" at {_place(reason.step)}"
            diagnosis.untraced = f"{reason}{place or ''}"
        if exact_trace:
            diagnosis.operations = self._operations(exact_trace, {blame.node for blame in blames})
        diagnosis.causes = [
            Cause(cause, node.name, _place(node), _code(node), node.site.step, reason)
            for node, cause, reason in blames
        ]
        return diagnosis

    def _score(self, got: float) -> Score:
        return evaluator_for(self.case).judge(self.point._replace(got=got))

    def _exact_trace(self, evaluator: Evaluator, score: Score) -> ExactTrace:
        point, example = self.point, self.point.example
        if point.layout != Layout():
            raise Opaque("it fails only in some array layouts")
        from lossprobe.measure.own.formulas import formulas_for

        try:
            graph = formulas_for(evaluator.case).capture(example, self.case.expected.quantity)
        except Raised as error:
            raise Opaque(f"it does not run under tracing ({error})") from None
        except Uncaptured as error:
            raise Opaque(str(error)) from None
        graph.marks = {
            "outputs": graph.marks["outputs"][point.element or 0, None],
            "all": np.arange(graph.size, dtype=np.int32),
        }
        steps, (output,) = steps_of(graph)
        if (
            repr(output.computed) != repr(point.got)
            and self._score(output.computed).kind != score.kind
        ):
            raise Opaque(
                "one operation at a time it gives another result, so its compiler has a part in it"
            )

        sizes = [
            abs(value)
            for entries in example.values
            for value in set(entries)
            if math.isfinite(value)
        ]
        reach = max(sizes, default=0) if example.is_scalar else np.ptp([0, *sizes]) * 2
        mp = context(
            _SPARE_BITS
            + 2 * evaluator.expected.format.emax
            + _BITS_A_UNIT * 64 * math.ceil(min(reach, _FARTHEST) / 64)
        )

        def misses(value: Real) -> float:
            if not mp.isfinite(value) or not mp.isfinite(score.exact):
                return 0 if mp.nstr(value) == mp.nstr(score.exact) else math.inf
            if evaluator.expected.format.overflows(
                value
            ) and not evaluator.expected.format.overflows(score.exact):
                return math.inf
            # A note may be within the budget, and then the real error itself is the bar.
            allowed = min(evaluator.expected.budget, score.error / 2 or math.inf) * score.ulp
            return float(min(abs(value - score.exact) / allowed, 1e300))

        exact_trace = ExactTrace(steps, output, mp, misses)
        if reach > _FARTHEST and misses(exact_trace.exact.get(output, mp.nan)) > 1:
            raise Opaque("the input is too large to evaluate exactly; try --at with a smaller one")
        return exact_trace

    def _operations(self, exact_trace: ExactTrace, blamed: set[Step]) -> list[Operation]:
        """For each step, the element that is blamed, or else the one with the largest error."""
        steps: dict[int, Operation] = {}
        blamed_steps = {node.site.step for node in blamed if not node.modelled}
        for node in exact_trace.seen:
            if node.site.step in blamed_steps and node not in blamed:
                continue
            exact, name = exact_trace.exact[node], node.format.name
            finite = math.isfinite(node.computed) and context().isfinite(exact)
            arguments = [
                numbers.shortest(
                    operand.computed, operand.format.name if operand.site.step > 0 else name
                )
                for operand in node.operands()
            ]
            listed = arguments[:1] if node.operation == "where" else arguments
            listed = listed if len(listed) <= 3 else [*listed[:2], "..."]
            operation = Operation(
                node.site.step,
                f"{node.name}({', '.join(listed)})",
                _place(node),
                numbers.shortest(node.computed, name),
                numbers.exact_text(decimal(context().mpf(exact)), 9),
                node.format.error(node.computed, exact) if finite else None,
            )
            known = steps.setdefault(node.site.step, operation)
            if known.ulp is not None and (operation.ulp is None or operation.ulp > known.ulp):
                steps[node.site.step] = operation
        return list(steps.values())[-_MOST_SHOWN:]


def _place(node: Step) -> str:
    if node.site.source is None:
        return "?"
    file, line = node.site.source
    return f"{shown(file)}:{line}" + " (backward)" * node.site.backward


def _code(node: Step) -> str:
    return linecache.getline(*node.site.source).strip() if node.site.source else ""


def diagnose(pool: Pool, tasks: Sequence[Diagnose]) -> list[Diagnosis]:
    return pool.map_or(tasks, lambda _, error: Diagnosis(untraced=f"tracing failed ({error})"))
