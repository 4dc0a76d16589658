"""One result, start to finish: gather, refine the edges, confirm, time, summarise."""

import math
from collections.abc import Callable, Collection

from lossprobe.functions import Function
from lossprobe.options import Settings
from lossprobe.pipeline.admitting import Admitted
from lossprobe.pipeline.findings import confirm_findings, confirm_maxima, witness_of
from lossprobe.pipeline.gathering import Gathering
from lossprobe.pipeline.planning import Plan
from lossprobe.pipeline.summaries import summarise
from lossprobe.scoring.cells import LABEL_CLASSES
from lossprobe.scoring.kinds import FAILURES, TESTED, UNMEASURED, Kind
from lossprobe.scoring.regions import regions_of
from lossprobe.tasks.edges import Edges
from lossprobe.tasks.heat import Heat
from lossprobe.tasks.timing import Time
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import Death
from lossprobe_reports.model import HeatMap, Result, Timing, Verdict

_UNMEASURED_REASONS = {
    Kind.UNTESTED: "among inputs that it refuses, or that raise, crash or hang",
    Kind.UNDECIDED: "where the reference could not decide",
}


def measure(
    pool: Pool, admitted: Admitted, settings: Settings, plan: Plan, advance: Callable[[int], object]
) -> Result | str:
    """The result, or the reason why no point could be judged."""
    gathering = Gathering(pool, admitted.subject)
    gathering.run(plan.tasks, advance)
    refine_edges(gathering, plan)
    return conclude(gathering, admitted, settings, plan)


def conclude(
    gathering: Gathering,
    admitted: Admitted,
    settings: Settings,
    plan: Plan,
    swept_classes: Collection[int] = (),
) -> Result | str:
    pool, subject, tally = gathering.pool, gathering.subject, gathering.tally
    target, traits = subject.target, admitted.traits
    skipped = [
        *admitted.skipped,
        *(
            f"{tally.count(kind):,} points {why}"
            for kind, why in _UNMEASURED_REASONS.items()
            if tally.count(kind)
        ),
        *(
            []
            if gathering.complete
            else ["part of the plan, after crashes or hangs that could not be avoided"]
        ),
    ]
    planned_batches = subject.reduces and not (settings.at or settings.inputs)
    if planned_batches and gathering.complete and not any(place.batched for place in tally.entries):
        skipped.append("batches: they need inputs within ±1,000 that are well inside the budget")
    judged = any(
        place.kind in TESTED
        and (settings.at or not math.isnan(entry.worst.x) or place.kind != Kind.OK)
        for place, entry in tally.entries.items()
    )
    if not judged:
        return "no point could be judged: " + "; ".join(skipped or ["every input is NaN"])

    maxima = confirm_maxima(pool, subject, tally)
    findings = confirm_findings(pool, subject, settings, plan.labels, tally)
    worst = max(maxima.values(), key=lambda each: each.point.error, default=None)
    timings = _time(gathering, settings, plan)
    points = tally.count(*TESTED)
    remarks = [*admitted.remarks, *plan.remarks]
    if traits.output_dtype not in (None, target.format.name):
        remarks.append(
            f"it returns {traits.output_dtype} for {target.format.name} inputs; errors are in "
            f"{target.format.name} ULPs"
        )
    if settings.inputs:
        remarks.append(
            f"{tally.count(*FAILURES):,} of the {points:,} points from {settings.inputs} fall in "
            "a failing region"
        )
    proven = plan.exhaustive and gathering.complete and not tally.count(*UNMEASURED)
    summaries = (
        summarise(
            tally,
            target,
            each,
            maxima[each].point.error if each in maxima else None,
            gathering.complete,
            proven or each in swept_classes,
        )
        for each in range(LABEL_CLASSES)
    )
    verdict: Verdict = findings[0].verdict if findings else "accurate"
    return Result(
        candidate=subject.candidate.name,
        function=target.function.name,
        quantity=target.quantity,
        dtype=target.format.name,
        verdict=verdict,
        coverage="exhaustive" if proven else "search",
        points=points,
        ns_per_element=next(
            (each.ns_per_element for each in timings[::-1] if each.inputs == "ordinary"), None
        ),
        max_ulp=worst.point.error if worst else None,
        worst=witness_of(subject, worst) if worst else None,
        findings=findings,
        params=dict(target.params),
        budget=target.budget,
        labels=[
            None if each is None else each.hex() for each in plan.labels if target.function.labelled
        ],
        variable=_variable(target.function),
        by_label=[each for each in summaries if each is not None],
        called=traits.called,
        output_dtype=traits.output_dtype,
        remarks=remarks,
        skipped=skipped,
        timings=timings,
        mpmath_points=tally.mpmath_points,
        seed=settings.seed,
        library=traits.library,
        value_range=(float(target.limits.lowest).hex(), float(target.limits.highest).hex()),
        heat_map=_heat_map(gathering, plan),
        recipe=traits.recipe if findings else "",
        fix=admitted.fix().source if verdict != "accurate" and target.function.compiled else None,
    )


def _variable(function: Function) -> str:
    return "p" if function.of_probabilities else "spread" if function.rows else "x"


def refine_edges(gathering: Gathering, plan: Plan) -> None:
    sought = (*FAILURES, Kind.FLUSH_TO_ZERO)
    ends = tuple(
        (region.kind, point.x, point.z, direction)
        for region in regions_of(gathering.tally)
        if region.kind in sought and not region.batched
        for point, direction in ((region.entry.lowest, -1), (region.entry.highest, 1))
        if math.isfinite(point.x)
    )
    if ends and plan.edge_points and gathering.complete:
        gathering.run(lambda: iter([Edges(gathering.subject, ends, plan.edge_points)]))


def _heat_map(gathering: Gathering, plan: Plan) -> HeatMap | None:
    if not plan.heat_map or not gathering.complete:
        return None
    outcome = gathering.pool.run(Heat(gathering.subject, plan.labels))
    return None if isinstance(outcome, Death) else outcome


def _time(gathering: Gathering, settings: Settings, plan: Plan) -> list[Timing]:
    if settings.at is not None or not settings.illustrated or not gathering.complete:
        return []
    label = 1.0 if 1.0 in plan.labels or None in plan.labels else plan.labels[0]
    timings = gathering.pool.run(
        Time(gathering.subject, label or 0.0, settings.points or plan.points << 20)
    )
    return [] if isinstance(timings, Death) else timings
