"""One result, start to finish: gather, refine the edges, confirm, time, summarise."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from lossprobe.catalog.functions import Function
from lossprobe.config import witnesses
from lossprobe.config.options import Settings
from lossprobe.measure.case import Case
from lossprobe.measure.edges import Edges
from lossprobe.measure.gather import Collector
from lossprobe.measure.heat_map import MapErrors
from lossprobe.measure.ladder import Harm
from lossprobe.measure.plan import Plan
from lossprobe.measure.speed import Time
from lossprobe.run.capabilities import Prepared
from lossprobe.run.confirm import Confirmed
from lossprobe.run.findings import confirm_findings, confirm_maxima, where_possible, witness_of
from lossprobe.run.shortfalls import left_out, too_little
from lossprobe.run.summaries import summarise
from lossprobe.scoring.grid import LABEL_CLASSES
from lossprobe.scoring.kinds import FAILURES, NO_LIMIT, TESTED, UNMEASURED, Kind
from lossprobe.scoring.regions import regions_of
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import HeatMap, Result, Timing, Verdict

_OTHER_EDGE_POINTS = 256


def measure(
    pool: Pool, prepared: Prepared, settings: Settings, plan: Plan, advance: Callable[[int], object]
) -> Result | str:
    """The result, or the reason why no point could be judged."""
    collector = Collector(pool)
    collector.run(plan.tasks, advance)
    refine_edges(collector, prepared, plan)
    return conclude(collector, prepared, settings, plan)


def conclude(
    collector: Collector,
    prepared: Prepared,
    settings: Settings,
    plan: Plan,
    swept_classes: Collection[int] = (),
) -> Result | str:
    paths = [replace(each, case=collector.careful(each.case)) for each in prepared.paths]
    pool, case, tally = collector.pool, paths[0].case, collector.tally
    expected, traits = case.expected, prepared.traits
    skipped = [*prepared.skipped, *left_out(collector, prepared, settings)]
    judged = any(
        place.kind in TESTED
        and (settings.at or not math.isnan(entry.worst.x) or place.kind != Kind.OK)
        for place, entry in tally.entries.items()
    )
    if not judged:
        return "no point could be judged: " + "; ".join(skipped or ["every input is NaN"])
    maxima: dict[int, tuple[Case, Confirmed]] = {}
    for path in paths:
        for label_class, found in confirm_maxima(pool, path.case, tally).items():
            if label_class not in maxima or found.point.error > maxima[label_class][1].point.error:
                maxima[label_class] = path.case, found
    findings = confirm_findings(pool, paths, settings, plan.labels, tally)
    worst = max(maxima.values(), key=lambda each: each[1].point.error, default=None)
    timings = _time(collector, case, settings, plan)
    points = tally.count(*TESTED) or 1  # --batch is for the path that reduces
    remarks = [*prepared.remarks, *plan.remarks]
    if traits.output_dtype not in (None, expected.format.name):
        remarks.append(
            f"it returns {traits.output_dtype} for {expected.format.name} inputs; errors are in "
            f"{expected.format.name} ULPs"
        )
    if settings.inputs:
        remarks.append(
            f"{tally.count(*FAILURES, *NO_LIMIT):,} of the {points:,} points from "
            f"{settings.inputs} fall in a failing region"
        )
    proven = plan.exhaustive and collector.complete and not tally.count(*UNMEASURED)
    summaries = (
        summarise(
            tally,
            expected,
            each,
            maxima[each][1].point.error if each in maxima else None,
            collector.complete,
            proven or each in swept_classes,
        )
        for each in range(LABEL_CLASSES)
    )
    verdict: Verdict = next((each.verdict for each in findings if each.sets_verdict), "accurate")
    harmful, untested = verdict in ("wrong", "broken"), list(prepared.untested)
    if not harmful:
        untested += too_little(collector, case)
    fix = prepared.fix() if any(not each.is_note for each in findings) else None
    return Result(
        candidate=case.candidate.name,
        function=expected.function.name,
        quantity=expected.quantity,
        dtype=expected.format.name,
        verdict="undecided" if untested and not harmful else verdict,
        coverage="exhaustive" if proven else "search",
        points=points,
        ns_per_element=next(
            (each.ns_per_element for each in timings[::-1] if each.inputs == "ordinary"), None
        ),
        max_ulp=worst[1].point.error if worst else None,
        worst=witness_of(*worst) if worst else None,
        findings=findings,
        params=dict(expected.params),
        budget=expected.budget,
        labels=[
            None if each is None else each.hex()
            for each in plan.labels
            if expected.function.labelled
        ],
        variable=_variable(expected.function),
        by_label=[each for each in summaries if each is not None],
        called=traits.called,
        output_dtype=traits.output_dtype,
        remarks=remarks,
        skipped=skipped,
        timings=timings,
        mpmath_points=tally.mpmath_points,
        seed=settings.seed,
        library=traits.library,
        value_range=(float(expected.limits.lowest).hex(), float(expected.limits.highest).hex()),
        heat_map=_heat_map(collector, case, plan),
        recipe=traits.recipe if findings else "",
        fix=fix.source if fix and verdict != "accurate" else None,
        untested=untested,
        scale=-expected.scale if case.convention.negated else expected.scale,
        paths=[each.case.convention.summary for each in paths],
        harm=_harm(pool, paths, plan) if harmful and settings.baselined else {},
    )


def _harm(pool: Pool, paths: list[Prepared], plan: Plan) -> dict[str, float | None]:
    """By the text of `--at`, the worst over the paths."""
    shares: dict[str, float] = {}
    tasks = [Harm(each.case, plan.labels) for each in paths]
    for task, outcome in zip(tasks, where_possible(pool, tasks), strict=True):
        for point, share in () if isinstance(outcome, str) else outcome:
            witness = witness_of(task.case, Confirmed(Kind.OK, point, "", math.nan))
            text = witnesses.write(witness, task.case.expected.format.name)
            shares[text] = max(share, shares.get(text, 0))
    return {at: float(f"{each:.3g}") if each < math.inf else None for at, each in shares.items()}


def _variable(function: Function) -> str:
    return "p" if function.of_probabilities else "size" if function.rows else "x"


def refine_edges(collector: Collector, prepared: Prepared, plan: Plan) -> None:
    sought = (*FAILURES, Kind.FLUSH_TO_ZERO)
    regions = [each for each in regions_of(collector.tally) if each.kind in sought]
    tasks = []
    for case in (each.case for each in prepared.paths):
        ends = tuple(
            (region.kind, point.x, point.z, direction)
            for region in regions
            for point, direction in ((region.entry.lowest, -1), (region.entry.highest, 1))
            if region.place.path == case.path and point.group is None and math.isfinite(point.x)
        )
        points = _OTHER_EDGE_POINTS * plan.searches_others if case.path else plan.edge_points
        tasks += [Edges(case, ends, points)] * bool(ends and points)
    if collector.complete:
        collector.run(lambda: iter(tasks))


def _heat_map(collector: Collector, case: Case, plan: Plan) -> HeatMap | None:
    if not plan.heat_map or not collector.complete:
        return None
    (outcome,) = where_possible(collector.pool, [MapErrors(case, plan.labels)])
    return None if isinstance(outcome, str) else outcome


def _time(collector: Collector, case: Case, settings: Settings, plan: Plan) -> list[Timing]:
    if settings.at is not None or not settings.illustrated or not collector.complete:
        return []
    label = 1.0 if 1.0 in plan.labels or None in plan.labels else plan.labels[0]
    task = Time(case, label or 0.0, settings.points or plan.points << 20)
    (timings,) = where_possible(collector.pool, [task])
    return [] if isinstance(timings, str) else timings
