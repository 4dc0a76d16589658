"""`explain`: one finding, its operations, and the fix tried on the same witness."""

import dataclasses

from lossprobe.calling.convention import Candidate, Hints
from lossprobe.config import options, witnesses
from lossprobe.config.options import Settings
from lossprobe.diagnose.diagnosis import Diagnose
from lossprobe.errors import LossprobeError
from lossprobe.measure.points import given_point
from lossprobe.measure.speed import Time
from lossprobe.repair.source import Fix
from lossprobe.run.capabilities import Prepared
from lossprobe.run.findings import where_possible
from lossprobe.run.job import Job
from lossprobe.run.prepare import prepare
from lossprobe.run.runner import run_jobs
from lossprobe.workers.pool import Pool
from lossprobe.workers.process import WorkerFailure
from lossprobe_reports import wording
from lossprobe_reports.explanation import Explanation, Trial
from lossprobe_reports.model import Diagnosis, Run, Witness, worst_first


def explain(pool: Pool, job: Job) -> tuple[Run, Explanation]:
    run = _run(pool, job)
    # Among equally bad results, the format that most people train in.
    preferred = sorted(run.results, key=lambda each: (not each.findings, each.dtype != "float32"))
    result = worst_first(preferred)[0]
    finding = result.findings[0] if result.findings else None
    witness = finding.witness if finding else result.worst
    if witness is None:
        raise LossprobeError(
            f"{job.candidate.name} is right at this input, and there is nothing to trace"
        )
    settings = dataclasses.replace(
        _at_witness(job.settings, witness, result.dtype),
        dtype=(result.dtype,),
        quantity=(result.quantity,),
    )
    diagnosis = Diagnosis(untraced="it gives no result to trace")
    prepared = _admit(pool, Job(job.candidate, settings))
    if finding is None or finding.kind not in ("exception", "crash", "hang", "no-gradient"):
        summary = finding.path if finding else ""
        case = next(
            (each.case for each in prepared.others if each.case.convention.summary == summary),
            prepared.case,
        )
        point = given_point(case, settings)._replace(got=float.fromhex(witness.got))
        if point.group is not None:
            point = point._replace(group=point.group._replace(element=witness.element))
        (traced,) = where_possible(pool, [Diagnose(case, point)])
        diagnosis = (
            Diagnosis(untraced=f"tracing failed ({traced})") if isinstance(traced, str) else traced
        )
    explanation = Explanation(result, finding, witness, diagnosis)
    if finding is not None and not result.untested and (fix := prepared.fix()):
        _try_fix(pool, prepared, fix, settings, explanation)
    return run, explanation


def _at_witness(settings: Settings, witness: Witness, dtype: str) -> Settings:
    at, layout, batch = witnesses.read(witnesses.write(witness, dtype))
    return dataclasses.replace(
        settings,
        at=at,
        layout=layout,
        batch=batch,
        labels=None,
        logits=None,
        inputs=None,
        points=None,
        exhaustive=False,
    )


def _run(pool: Pool, job: Job) -> Run:
    run, _ = run_jobs(pool, [job])
    if not run.results:
        raise LossprobeError(wording.skipped_text(run.errors[0]))
    return run


def _admit(pool: Pool, job: Job) -> Prepared:
    prepared = next(prepare(pool, job, None))
    if not isinstance(prepared, Prepared):
        raise LossprobeError(wording.skipped_text(prepared))
    return prepared


def _speed(pool: Pool, prepared: Prepared) -> float | None:
    timings = pool.run(Time(prepared.case, 1.0, options.MOST_POINTS))
    ordinary = (
        []
        if isinstance(timings, WorkerFailure)
        else [each for each in timings if each.inputs == "ordinary"]
    )
    return ordinary[-1].ns_per_element if ordinary else None


def _try_fix(
    pool: Pool, before: Prepared, fix: Fix, settings: Settings, explanation: Explanation
) -> None:
    """The printed text itself is what runs."""
    case, result = before.case, explanation.result
    explanation.fix, explanation.fix_library = fix.source, fix.library
    if explanation.witness.batch is not None:
        explanation.advice = (
            "The fault is in the reduction: add in float64, and round once at the end."
        )
        return
    if result.quantity != "value" and fix.library == "numpy":
        explanation.advice = (
            "This is the stable value; differentiate its terms in the same branches."
        )
        return
    for reduction in {each.case.convention.reduction for each in before.paths} - {"none"}:
        explanation.advice = f"It is elementwise: take its {reduction} as yours does."
    explanation.ns_before = _speed(pool, before)
    path = pool.scratch / "fix.py"
    path.write_text(fix.source, encoding="utf-8")
    convention = case.convention
    hints = Hints(
        library=fix.library,
        device=settings.hints.device,
        label_type=None if convention.rows else convention.label_type,
        log_likelihood=convention.negated != settings.hints.log_likelihood,
    )
    params = tuple(
        pair for pair in case.expected.params if pair not in case.expected.function.params({})
    )
    trial = dataclasses.replace(settings, function=result.function, param=params, hints=hints)
    job = Job(Candidate(f"{path}:{fix.name}", hints), trial)
    (after,) = _run(pool, job).results
    shown = after.findings[0].witness if after.findings else after.worst
    got = None if shown is None or shown.element != explanation.witness.element else shown.got
    explanation.after = Trial(after.verdict, got, after.max_ulp, _speed(pool, _admit(pool, job)))
