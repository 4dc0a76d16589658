"""One result, start to finish: gather, refine the edges, confirm, time, summarise."""

import math
from collections.abc import Callable
from dataclasses import replace

from lossprobe.catalog.functions import Function
from lossprobe.config import witnesses
from lossprobe.config.options import Settings
from lossprobe.errors import NotMeasured
from lossprobe.measure.approach import MOST_ENTRIES, TraceApproach
from lossprobe.measure.case import Case, Prepared
from lossprobe.measure.edges import Edges
from lossprobe.measure.gather import Collector
from lossprobe.measure.heat_map import MapErrors
from lossprobe.measure.ladder import Harm
from lossprobe.measure.peaks import sweep_peaks
from lossprobe.measure.plan import Plan
from lossprobe.measure.speed import Time, usual_speed
from lossprobe.run.confirm import Confirmed
from lossprobe.run.findings import confirm_findings, confirm_maxima, witness_of
from lossprobe.run.shortfalls import left_out, too_little
from lossprobe.run.summaries import summarise
from lossprobe.scoring.coverage import Coverage, classes_of
from lossprobe.scoring.grid import LABEL_CLASSES
from lossprobe.scoring.kinds import FAILURES, NO_LIMIT, TESTED, Kind
from lossprobe.scoring.regions import regions_of
from lossprobe.workers.pool import Pool, Task
from lossprobe_reports.model import Approach, Finding, HeatMap, Result, Timing, Verdict

_OTHER_EDGE_POINTS = 256
_TIMING_SHARE = 64  # of the points that a slow candidate has time for; timing makes 16 calls


def measure(
    pool: Pool, prepared: Prepared, settings: Settings, plan: Plan, advance: Callable[[int], object]
) -> Result:
    collector = Collector(pool)
    collector.run(plan.tasks, advance)
    if plan.sweeps_peaks:
        sweep_peaks(collector, prepared.case, plan.labels)
    refine_edges(collector, prepared, plan)
    coverage = Coverage(swept=plan.labels if plan.exhaustive else ())
    return conclude(collector, prepared, settings, plan, coverage)


def conclude(
    collector: Collector, prepared: Prepared, settings: Settings, plan: Plan, coverage: Coverage
) -> Result:
    """Raises `NotMeasured` if no point could be judged."""
    paths = [replace(path, case=collector.careful(path.case)) for path in prepared.paths]
    pool, case, tally = collector.pool, paths[0].case, collector.tally
    expected, traits = case.expected, prepared.traits
    skipped = [*prepared.skipped, *left_out(collector, prepared, settings)]
    judged = any(
        key.kind in TESTED
        and (settings.at or not math.isnan(cell.worst.position) or key.kind != Kind.OK)
        for key, cell in tally.cells.items()
    )
    if not judged:
        raise NotMeasured(
            "no point could be judged: "
            + "; ".join(prepared.untested or skipped or ["every input is NaN"])
        )
    maxima: dict[int, tuple[Case, Confirmed]] = {}
    for path in paths:
        for label_class, found in confirm_maxima(pool, path.case, tally).items():
            if label_class not in maxima or found.point.error > maxima[label_class][1].point.error:
                maxima[label_class] = path.case, found
    findings = confirm_findings(pool, paths, settings, plan.labels, tally)
    worst = max(maxima.values(), key=lambda pair: pair[1].point.error, default=None)
    timings = _time(collector, case, settings, plan, prepared.affordable)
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
    proven = coverage.proven(tally, collector.complete)
    summaries = (
        summarise(
            tally,
            expected,
            label_class,
            maxima[label_class][1].point.error if label_class in maxima else None,
            collector.complete,
            label_class in proven,
        )
        for label_class in range(LABEL_CLASSES)
    )
    untested = [*prepared.untested, *_set_aside_guesses(findings, prepared, settings)]
    verdict: Verdict = next(
        (finding.verdict for finding in findings if finding.sets_verdict), "accurate"
    )
    harmful = verdict in ("wrong", "broken")
    if not harmful:
        strict = verdict == "accurate" and (settings.fail_on == "lossy" or settings.baselined)
        untested += [] if case.uncaptured else too_little(collector, case, strict)
    return Result(
        candidate=case.candidate.name,
        function=expected.function.name,
        quantity=expected.quantity,
        dtype=expected.format.name,
        verdict="undecided" if untested and not harmful else verdict,
        coverage="exhaustive" if classes_of(plan.labels) <= proven else "search",
        points=points,
        ns_per_element=usual_speed(timings),
        max_ulp=worst[1].point.error if worst else None,
        worst=witness_of(*worst) if worst else None,
        findings=findings,
        params=dict(expected.params),
        budget=expected.budget,
        labels=[
            None if label is None else label.hex()
            for label in plan.labels
            if expected.function.labelled
        ],
        variable=_variable(expected.function),
        by_label=[summary for summary in summaries if summary is not None],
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
        fix=None,
        untested=untested,
        scale=-expected.scale if case.convention.negated else expected.scale,
        paths=[path.case.convention.summary for path in paths],
        harm=_harm(pool, paths, plan) if harmful and settings.baselined else {},
        signature=expected.function.takes,
        truth="own-formula" if expected.function.own else "reference",
        approach=_approach(collector, case, settings, findings),
    )


def _set_aside_guesses(
    findings: list[Finding], prepared: Prepared, settings: Settings
) -> list[str]:
    """A failure at inputs that the loss may never be given is neither an alarm nor a pass.

    Where the call was worked out, an exception most likely refuses an input on purpose, and
    a failure that does not recur has most likely read past the end of an array.
    """
    if prepared.guessed is None:
        return []
    failing = [
        finding
        for finding in findings
        if finding.sets_verdict
        and (prepared.guessed or finding.kind == "exception" or not finding.witness.alone)
        if finding.verdict != "lossy" or settings.fail_on == "lossy" or settings.baselined
    ]
    for finding in failing:
        finding.reach = "extreme"
    takes = prepared.guessed or prepared.case.expected.function.takes
    flags = " ".join(f"--takes '{text}'" for text in takes)
    return [
        f"it fails ({finding.kind}), but only on a guessed role: say {flags}, or the true role"
        for finding in failing[:1]
    ]


def _harm(pool: Pool, paths: list[Prepared], plan: Plan) -> dict[str, float | None]:
    """By the text of `--at`, the worst over the paths."""
    shares: dict[str, float] = {}
    tasks = [Harm(path.case, plan.labels) for path in paths]
    for task, outcome in zip(tasks, pool.map_or(tasks, lambda *_: []), strict=True):
        for point, share in outcome:
            witness = witness_of(task.case, Confirmed(Kind.OK, point, "", math.nan))
            text = witnesses.write(witness, task.case.expected.format.name)
            shares[text] = max(share, shares.get(text, 0))
    return {at: float(f"{share:.3g}") if share < math.inf else None for at, share in shares.items()}


def _variable(function: Function) -> str:
    if function.whole:
        return "input"
    return "p" if function.of_probabilities else "size" if function.rows else "x"


def refine_edges(collector: Collector, prepared: Prepared, plan: Plan) -> None:
    sought = (*FAILURES, Kind.FLUSH_TO_ZERO)
    regions = [region for region in regions_of(collector.tally) if region.kind in sought]
    tasks = []
    for case in (path.case for path in prepared.paths):
        ends = tuple(
            (region.kind, point, direction)
            for region in regions
            for point, direction in ((region.merged.lowest, -1), (region.merged.highest, 1))
            if region.key.path == case.path
            and point.example.is_scalar
            and math.isfinite(point.position)
        )
        points = _OTHER_EDGE_POINTS * plan.searches_others if case.path else plan.edge_points
        tasks += [Edges(case, ends, points)] * bool(ends and points)
    if collector.complete:
        collector.run(lambda: tasks)


def _heat_map(collector: Collector, case: Case, plan: Plan) -> HeatMap | None:
    if not plan.heat_map or not collector.complete:
        return None
    tasks: list[Task[HeatMap | None]] = [MapErrors(case, plan.labels)]
    return collector.pool.map_or(tasks, lambda *_: None)[0]


def _approach(
    collector: Collector, case: Case, settings: Settings, findings: list[Finding]
) -> Approach | None:
    if not (findings and settings.illustrated and collector.complete) or collector.failures:
        return None
    witness = findings[0].witness
    entries = sum(map(math.prod, witness.arguments.values()))
    if not witness.whole or entries > MOST_ENTRIES or findings[0].is_note or case.given:
        return None
    given = witnesses.read(witnesses.write(witness, case.expected.format.name))
    return collector.pool.map_or([TraceApproach(case, given)], lambda *_: None)[0]


def _time(
    collector: Collector, case: Case, settings: Settings, plan: Plan, affordable: float
) -> list[Timing]:
    if settings.at is not None or not settings.illustrated or not collector.complete:
        return []
    label = 1.0 if 1.0 in plan.labels or None in plan.labels else plan.labels[0]
    largest = min(settings.points or plan.points << 20, affordable / _TIMING_SHARE)
    task = Time(case, label or 0.0, int(largest))
    return collector.pool.map_or([task], lambda *_: [])[0]
