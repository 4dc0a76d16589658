"""`explain`: one finding, its operations, and the patch."""

import dataclasses
from typing import Any

from lossprobe.catalog.functions import OWN
from lossprobe.config import values, witnesses
from lossprobe.config.options import Settings
from lossprobe.config.witnesses import Given
from lossprobe.diagnose.diagnosis import Diagnose, diagnose
from lossprobe.errors import LossprobeError
from lossprobe.measure.points import given_point
from lossprobe.run.fix import fix
from lossprobe.run.inputs import as_saved
from lossprobe.run.job import Job
from lossprobe.run.prepare import prepare_first
from lossprobe.run.runner import run_jobs
from lossprobe.workers.pool import Pool
from lossprobe_reports import wording
from lossprobe_reports.explanation import Explanation
from lossprobe_reports.model import Diagnosis, Finding, Result, Run, Witness, worst_first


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
    if result.effect and witness.whole:  # it was traced as it was cut from its batch
        diagnosis = (finding and finding.diagnosis) or Diagnosis()
    else:
        diagnosis = _diagnosis(pool, as_saved(pool, job), result, finding, witness)
    explanation = Explanation(result, finding, witness, diagnosis)
    if finding is not None and not finding.is_note and not result.untested:
        explanation.patch = fix(pool, job, run)
    return run, explanation


def _diagnosis(
    pool: Pool, job: Job, result: Result, finding: Finding | None, witness: Witness
) -> Diagnosis:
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
    return diagnosis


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
