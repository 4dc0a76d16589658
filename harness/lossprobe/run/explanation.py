"""`explain`: one finding, its operations, and the fix tried on the same witness."""

import dataclasses
from typing import Any

from lossprobe.calling.convention import Candidate
from lossprobe.catalog.functions import OWN
from lossprobe.config import options, values, witnesses
from lossprobe.config.options import Hints, Settings
from lossprobe.config.witnesses import Given
from lossprobe.diagnose.diagnosis import Diagnose, diagnose
from lossprobe.errors import LossprobeError
from lossprobe.measure.case import Prepared
from lossprobe.measure.points import given_point
from lossprobe.measure.speed import Time, usual_speed
from lossprobe.repair.source import Fix, fix_of
from lossprobe.run.job import Job
from lossprobe.run.prepare import prepare_first
from lossprobe.run.runner import run_jobs
from lossprobe.workers.pool import Pool
from lossprobe_reports import wording
from lossprobe_reports.explanation import Explanation, Trial
from lossprobe_reports.model import Diagnosis, Result, Run, Timing, worst_first


def explain(pool: Pool, job: Job) -> tuple[Run, Explanation]:
    run = _run(pool, job)
    # Among equally bad results, the format that most people train in.
    preferred = sorted(
        run.results, key=lambda result: (not result.findings, result.dtype != "float32")
    )
    result = worst_first(preferred)[0]
    finding = result.findings[0] if result.findings else None
    witness = finding.witness if finding else result.worst
    if witness is None:
        raise LossprobeError(
            f"{job.candidate.name} is right at this input, and there is nothing to trace"
        )
    given = witnesses.read(witnesses.write(witness, result.dtype))
    settings = _only_at(job.settings, given, result)
    diagnosis = Diagnosis(untraced="it gives no result to trace")
    candidate = job.candidate
    if not witness.whole:  # and not a call of the example's
        candidate = (
            dataclasses.replace(
                candidate, hints=dataclasses.replace(candidate.hints, takes=(), example=None)
            )
            if result.truth == "reference"
            else candidate
        )
    if result.function == OWN:
        settings = dataclasses.replace(settings, function=OWN)
        takes = (
            values.takes(result.signature)
            if witness.whole and not candidate.hints.example
            else candidate.hints.takes
        )
        candidate = dataclasses.replace(
            candidate, hints=dataclasses.replace(candidate.hints, takes=takes)
        )
    prepared = prepare_first(pool, Job(candidate, settings))
    if finding is None or finding.kind not in ("exception", "crash", "hang", "no-gradient"):
        summary = finding.path if finding else ""
        case = next(
            (path.case for path in prepared.others if path.case.convention.summary == summary),
            prepared.case,
        )
        point = given_point(case, given)._replace(
            got=float.fromhex(witness.got), element=witness.element
        )
        (diagnosis,) = diagnose(pool, [Diagnose(case, point)])
    explanation = Explanation(result, finding, witness, diagnosis)
    if finding is not None and not result.untested and (fix := fix_of(prepared)):
        _try_fix(pool, prepared, fix, settings, explanation)
    return run, explanation


def _only_at(settings: Settings, given: Given, result: Result) -> Settings:
    sources: dict[str, Any] = dict.fromkeys(("labels", "logits", "inputs", "points"))
    sources |= given._asdict() | {"exhaustive": False}
    return dataclasses.replace(
        settings, dtype=(result.dtype,), quantity=(result.quantity,), **sources
    )


def _run(pool: Pool, job: Job) -> Run:
    run, _ = run_jobs(pool, [job])
    if not run.results:
        raise LossprobeError(wording.skipped_text(run.errors[0]))
    return run


def _speed(pool: Pool, prepared: Prepared) -> float | None:
    timings = pool.run_or(Time(prepared.case, 1.0, options.MOST_POINTS), list[Timing]())
    return usual_speed(timings)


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
    for reduction in {path.case.convention.reduction for path in before.paths} - {"none"}:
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
    explanation.after = Trial(
        after.verdict, got, after.max_ulp, _speed(pool, prepare_first(pool, job))
    )
