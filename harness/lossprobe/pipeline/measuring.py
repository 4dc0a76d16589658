"""One result, start to finish: gather, refine the edges, confirm, time, summarise."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from lossprobe import witnesses
from lossprobe.functions import Function
from lossprobe.options import Settings
from lossprobe.pipeline.examining import Admitted
from lossprobe.pipeline.findings import confirm_findings, confirm_maxima, where_possible, witness_of
from lossprobe.pipeline.gathering import Gathering
from lossprobe.pipeline.planning import Plan
from lossprobe.pipeline.shortfalls import left_out, too_little
from lossprobe.pipeline.summaries import summarise
from lossprobe.scoring.cells import LABEL_CLASSES
from lossprobe.scoring.kinds import FAILURES, NO_LIMIT, TESTED, UNMEASURED, Kind
from lossprobe.scoring.regions import regions_of
from lossprobe.tasks.confirming import Confirmed
from lossprobe.tasks.edges import Edges
from lossprobe.tasks.heat import Heat
from lossprobe.tasks.ladder import Harm
from lossprobe.tasks.subject import Subject
from lossprobe.tasks.timing import Time
from lossprobe.workers.pool import Pool
from lossprobe_reports.model import HeatMap, Result, Timing, Verdict

_OTHER_EDGE_POINTS = 256


def measure(
    pool: Pool, admitted: Admitted, settings: Settings, plan: Plan, advance: Callable[[int], object]
) -> Result | str:
    """The result, or the reason why no point could be judged."""
    gathering = Gathering(pool)
    gathering.run(plan.tasks, advance)
    refine_edges(gathering, admitted, plan)
    return conclude(gathering, admitted, settings, plan)


def conclude(
    gathering: Gathering,
    admitted: Admitted,
    settings: Settings,
    plan: Plan,
    swept_classes: Collection[int] = (),
) -> Result | str:
    paths = [replace(each, subject=gathering.careful(each.subject)) for each in admitted.paths]
    pool, subject, tally = gathering.pool, paths[0].subject, gathering.tally
    target, traits = subject.target, admitted.traits
    skipped = [*admitted.skipped, *left_out(gathering, admitted, settings)]
    judged = any(
        place.kind in TESTED
        and (settings.at or not math.isnan(entry.worst.x) or place.kind != Kind.OK)
        for place, entry in tally.entries.items()
    )
    if not judged:
        return "no point could be judged: " + "; ".join(skipped or ["every input is NaN"])
    maxima: dict[int, tuple[Subject, Confirmed]] = {}
    for path in paths:
        for label_class, found in confirm_maxima(pool, path.subject, tally).items():
            if label_class not in maxima or found.point.error > maxima[label_class][1].point.error:
                maxima[label_class] = path.subject, found
    findings = confirm_findings(pool, paths, settings, plan.labels, tally)
    worst = max(maxima.values(), key=lambda each: each[1].point.error, default=None)
    timings = _time(gathering, subject, settings, plan)
    points = tally.count(*TESTED) or 1  # --batch is for the path that reduces
    remarks = [*admitted.remarks, *plan.remarks]
    if traits.output_dtype not in (None, target.format.name):
        remarks.append(
            f"it returns {traits.output_dtype} for {target.format.name} inputs; errors are in "
            f"{target.format.name} ULPs"
        )
    if settings.inputs:
        remarks.append(
            f"{tally.count(*FAILURES, *NO_LIMIT):,} of the {points:,} points from "
            f"{settings.inputs} fall in a failing region"
        )
    proven = plan.exhaustive and gathering.complete and not tally.count(*UNMEASURED)
    summaries = (
        summarise(
            tally,
            target,
            each,
            maxima[each][1].point.error if each in maxima else None,
            gathering.complete,
            proven or each in swept_classes,
        )
        for each in range(LABEL_CLASSES)
    )
    verdict: Verdict = next((each.verdict for each in findings if each.sets_verdict), "accurate")
    harmful, untested = verdict in ("wrong", "broken"), list(admitted.untested)
    if not harmful:
        untested += too_little(gathering, subject)
    fix = admitted.fix() if any(not each.is_note for each in findings) else None
    return Result(
        candidate=subject.candidate.name,
        function=target.function.name,
        quantity=target.quantity,
        dtype=target.format.name,
        verdict="undecided" if untested and not harmful else verdict,
        coverage="exhaustive" if proven else "search",
        points=points,
        ns_per_element=next(
            (each.ns_per_element for each in timings[::-1] if each.inputs == "ordinary"), None
        ),
        max_ulp=worst[1].point.error if worst else None,
        worst=witness_of(*worst) if worst else None,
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
        heat_map=_heat_map(gathering, subject, plan),
        recipe=traits.recipe if findings else "",
        fix=fix.source if fix and verdict != "accurate" else None,
        untested=untested,
        scale=-target.scale if subject.convention.negated else target.scale,
        paths=[each.subject.convention.summary for each in paths],
        harm=_harm(pool, paths, plan) if harmful and settings.baselined else {},
    )


def _harm(pool: Pool, paths: list[Admitted], plan: Plan) -> dict[str, float | None]:
    """By the text of `--at`, the worst over the paths."""
    shares: dict[str, float] = {}
    tasks = [Harm(each.subject, plan.labels) for each in paths]
    for task, outcome in zip(tasks, where_possible(pool, tasks), strict=True):
        for point, share in () if isinstance(outcome, str) else outcome:
            witness = witness_of(task.subject, Confirmed(Kind.OK, point, "", math.nan))
            text = witnesses.write(witness, task.subject.target.format.name)
            shares[text] = max(share, shares.get(text, 0))
    return {at: float(f"{each:.3g}") if each < math.inf else None for at, each in shares.items()}


def _variable(function: Function) -> str:
    return "p" if function.of_probabilities else "size" if function.rows else "x"


def refine_edges(gathering: Gathering, admitted: Admitted, plan: Plan) -> None:
    sought = (*FAILURES, Kind.FLUSH_TO_ZERO)
    regions = [each for each in regions_of(gathering.tally) if each.kind in sought]
    tasks = []
    for subject in (each.subject for each in admitted.paths):
        ends = tuple(
            (region.kind, point.x, point.z, direction)
            for region in regions
            for point, direction in ((region.entry.lowest, -1), (region.entry.highest, 1))
            if region.place.path == subject.path and point.group is None and math.isfinite(point.x)
        )
        points = _OTHER_EDGE_POINTS * plan.searches_others if subject.path else plan.edge_points
        tasks += [Edges(subject, ends, points)] * bool(ends and points)
    if gathering.complete:
        gathering.run(lambda: iter(tasks))


def _heat_map(gathering: Gathering, subject: Subject, plan: Plan) -> HeatMap | None:
    if not plan.heat_map or not gathering.complete:
        return None
    (outcome,) = where_possible(gathering.pool, [Heat(subject, plan.labels)])
    return None if isinstance(outcome, str) else outcome


def _time(gathering: Gathering, subject: Subject, settings: Settings, plan: Plan) -> list[Timing]:
    if settings.at is not None or not settings.illustrated or not gathering.complete:
        return []
    label = 1.0 if 1.0 in plan.labels or None in plan.labels else plan.labels[0]
    task = Time(subject, label or 0.0, settings.points or plan.points << 20)
    (timings,) = where_possible(gathering.pool, [task])
    return [] if isinstance(timings, str) else timings
