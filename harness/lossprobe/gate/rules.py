"""Decides what fails a run, and writes the reasons into its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lossprobe.config.options import Settings
from lossprobe.gate import objections, version_1
from lossprobe.gate.baselines import Baseline, BaselineEntry, Key
from lossprobe.run.job import Job
from lossprobe_reports import wording
from lossprobe_reports.model import VERDICTS, Finding, Result, Run


@dataclass
class Outcome:
    failures: list[tuple[Result, Finding]] = field(default_factory=list)
    accepted: int = 0
    gone: list[str] = field(default_factory=list)
    unpinned: list[str] = field(default_factory=list)
    """What entries of version 1 have no means to gate."""


def apply(run: Run, settings: Sequence[Settings], baseline: Baseline | None = None) -> Outcome:
    """`settings` holds each result's own."""
    outcome = Outcome()
    for result, own in zip(run.results, settings, strict=True):
        result.failures = []
        entry = baseline.entries.get(baseline.key_of(result)) if baseline else None
        old = entry is not None and entry.is_of_version_1
        if old and any(path != "reduction none" for path in result.paths):
            outcome.unpinned.append(f"{result.candidate}: {'; '.join(result.paths)}")
        gated = [
            finding for finding in result.findings if _is_gated(finding, own, baseline is not None)
        ]
        for finding in gated:
            statement = f"{finding.kind}: {wording.statement(finding, result)}"
            objection = objections.objection(baseline, result, finding) if baseline else ""
            if objection is None:
                outcome.accepted += 1
            elif old and version_1.never_tested(finding, result):
                outcome.unpinned.append(f"{wording.title(result)}: {statement}")
            else:
                outcome.failures.append((result, finding))
                result.failures.append(f"{objection}: {statement}" if objection else statement)
        if (
            baseline
            and gated
            and not result.failures
            and (grown := objections.growth(baseline, result))
        ):
            outcome.failures.append((result, gated[0]))
            result.failures.append(grown)
    if baseline:
        outcome.gone = list(
            objections.gone(baseline, run.results, any(setting.strict for setting in settings))
        )
    return outcome


def _is_gated(finding: Finding, settings: Settings, baselined: bool) -> bool:
    threshold = settings.fail_on or ("lossy" if baselined else "wrong")
    serious = VERDICTS.index(finding.verdict) >= VERDICTS.index(threshold)
    if settings.strict:
        return serious or finding.is_note or finding.is_hazard
    return serious and finding.reach == "working"


def _asked(jobs: Sequence[Job], baseline: Baseline, entry: BaselineEntry) -> list[Settings]:
    return [
        job.settings
        for job in jobs
        if baseline.is_asked_for(entry, job)
        and entry.dtype in (job.settings.dtype or (entry.dtype,))
        and entry.quantity in (job.settings.quantity or (entry.quantity,))
    ]


def unmeasured(run: Run, jobs: Sequence[Job], baseline: Baseline, whole_project: bool) -> list[Key]:
    """The entries that should have had a result. Only a flag that narrows the run excuses one."""
    measured = set(map(baseline.key_of, run.results))
    return [
        key
        for key, entry in baseline.entries.items()
        if key not in measured and (whole_project or _asked(jobs, baseline, entry))
    ]


def lapses(run: Run, jobs: Sequence[Job], baseline: Baseline, whole_project: bool) -> list[str]:
    found = [
        f"{' '.join(key)} is in the baseline, and was not measured"
        for key in unmeasured(run, jobs, baseline, whole_project)
    ]
    for key, results in baseline.grouped(run.results).items():
        if (entry := baseline.entries.get(key)) is None:
            continue
        asked = _asked(jobs, baseline, entry)
        tested = {summary.label_class for result in results for summary in result.by_label}
        if any(not settings.labels and not settings.inputs for settings in asked):
            found += [
                f"{' '.join(key)} is no longer measured at labels {label}"
                for label in entry.labels
                if label not in tested
            ]
        paths = [*dict.fromkeys(path for result in results for path in result.paths)]
        # A flag that picks one path excuses the others, but not a change in the one that it picks.
        picked = any(settings.hints.reduction or settings.hints.label_type for settings in asked)
        lost = [path for path in entry.paths if path not in paths]
        if lost and not (picked and set(paths) <= set(entry.paths)):
            found.append(
                f"{' '.join(key)} had {'; '.join(lost)} in the baseline, and now has "
                + "; ".join(paths)
            )
    return found
