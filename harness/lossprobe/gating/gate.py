"""Decides what fails a run, and writes the reasons into its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lossprobe.gating import objections
from lossprobe.gating.baselines import Baseline, Entry, Key
from lossprobe.options import Settings
from lossprobe.pipeline.job import Job
from lossprobe_reports import wording
from lossprobe_reports.model import VERDICTS, Finding, Result, Run


@dataclass
class Outcome:
    failures: list[tuple[Result, Finding]] = field(default_factory=list)
    lapses: list[str] = field(default_factory=list)
    """What the baseline lists and the run no longer measured."""
    accepted: int = 0
    gone: list[str] = field(default_factory=list)


def apply(run: Run, settings: Sequence[Settings], baseline: Baseline | None = None) -> Outcome:
    """`settings` holds each result's own."""
    outcome = Outcome()
    for result, own in zip(run.results, settings, strict=True):
        result.failures = []
        for finding in result.findings:
            serious = VERDICTS.index(finding.verdict) >= VERDICTS.index(own.fail_on)
            if not serious and not (finding.is_note and own.strict):
                continue
            objection = objections.objection(baseline, result, finding) if baseline else ""
            if objection is None:
                outcome.accepted += 1
                continue
            outcome.failures.append((result, finding))
            statement = f"{finding.kind}: {wording.statement(finding, result)}"
            result.failures.append(f"{objection}: {statement}" if objection else statement)
    if baseline:
        outcome.gone = list(
            objections.gone(baseline, run.results, any(each.strict for each in settings))
        )
    return outcome


def _asked(jobs: Sequence[Job], baseline: Baseline, entry: Entry) -> list[Settings]:
    return [
        job.settings
        for job in jobs
        if baseline.name_of(job.candidate.name) == entry.candidate
        and entry.dtype in (job.settings.dtype or (entry.dtype,))
        and entry.quantity in (job.settings.quantity or (entry.quantity,))
    ]


def unmeasured(run: Run, jobs: Sequence[Job], baseline: Baseline, whole_project: bool) -> list[Key]:
    """The entries that should have had a result. Only a flag that narrows the run excuses one."""
    measured = set(map(baseline.key_of, run.results))

    def wanted(entry: Entry) -> bool:
        functions = ((each.function, each.param) for each in _asked(jobs, baseline, entry))
        return any(name in (None, entry.function) and not params for name, params in functions)

    return [
        key
        for key, entry in baseline.entries.items()
        if key not in measured and (whole_project or wanted(entry))
    ]


def lapses(run: Run, jobs: Sequence[Job], baseline: Baseline, whole_project: bool) -> list[str]:
    found = [
        f"{' '.join(key)} is in the baseline, and was not measured"
        for key in unmeasured(run, jobs, baseline, whole_project)
    ]
    for key, results in baseline.grouped(run.results).items():
        entry, tested = (
            baseline.entries.get(key),
            {each.label_class for result in results for each in result.by_label},
        )
        if entry and any(
            not each.labels and not each.inputs for each in _asked(jobs, baseline, entry)
        ):
            found += [
                f"{' '.join(key)} is no longer measured at labels {each}"
                for each in entry.labels
                if each not in tested
            ]
    return found
