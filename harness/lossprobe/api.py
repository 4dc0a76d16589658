"""The Python API. The command line is a thin layer over it."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from lossprobe.calling.convention import Candidate
from lossprobe.catalog.candidates import BATCH_BUILT_INS, BUILT_INS, WEIGHTED_BUILT_INS
from lossprobe.config import files, options
from lossprobe.errors import LossprobeError
from lossprobe.gate import rules
from lossprobe.gate.accept import accept
from lossprobe.gate.baselines import Baseline
from lossprobe.loading.pickles import pickled
from lossprobe.run.job import Job
from lossprobe.run.pools import open_pool
from lossprobe.run.runner import run_jobs
from lossprobe.workers.pool import Pool
from lossprobe_reports import comparison, terminal, wording
from lossprobe_reports.explanation import Explanation
from lossprobe_reports.model import Finding, Result, Run
from lossprobe_reports.patch import Patch

type CandidateLike = str | Callable[..., Any]
SHOW_PATCHES = (".html", ".md")


class Options(TypedDict, total=False):
    """The command line's options, with underscores. Each also takes the command line's text."""

    dtype: str | Sequence[str]
    function: str
    param: str | Mapping[str, float | None] | Sequence[str]
    quantity: str | Sequence[str]
    labels: str | float | Sequence[float]
    logits: str | tuple[float, float]
    inputs: str | os.PathLike[str]
    at: str | float | Sequence[float] | Sequence[Sequence[float]]
    layout: str | tuple[int, int, int]
    batch: int | str
    exhaustive: bool
    points: int
    seed: int
    workers: int
    scheduler: str
    timeout: float | str
    max_ulp: float | str
    fail_on: str
    strict: bool
    library: str
    order: str
    keywords: str | Sequence[str]
    shape: str
    label_type: str
    reduction: str
    returns: str | Sequence[str]
    build: str
    arg: str | Mapping[str, Any] | Sequence[str]
    log_likelihood: bool
    extract: bool
    device: str
    autocast: str
    takes: str | Sequence[str]
    example: str | os.PathLike[str] | Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Report:
    run: Run
    """Everything that the result JSON holds."""
    gate: rules.Outcome
    jobs: Sequence[Job] = field(default=(), repr=False, compare=False)
    _patched: list[bool] = field(default_factory=list, repr=False, compare=False)

    @property
    def results(self) -> list[Result]:
        return self.run.results

    @property
    def failures(self) -> list[tuple[Result, Finding]]:
        """The findings that fail the gate."""
        return self.gate.failures

    @property
    def passed(self) -> bool:
        return not (self.run.failed or self.run.unjudged)

    @property
    def is_inconclusive(self) -> bool:
        """A candidate could not run; or something was not judged, and nothing else fails."""
        return any(not (skipped.undecided and self.run.failed) for skipped in self.run.unjudged)

    def write(self, path: str | os.PathLike[str]) -> None:
        """In the format that the extension names. For a page, it first seeks the patches."""
        if Path(path).suffix.lower() in SHOW_PATCHES and not self._patched:
            from lossprobe.run.fix import add_patches

            add_patches(self.jobs, self.run)
            self._patched.append(True)
        files.write_report(self.run, Path(path))

    @property
    def details(self) -> str:
        """Every table and finding, as under `--verbose`."""
        return terminal.render(self.run)

    def __str__(self) -> str:
        return comparison.or_summary(self.run)


def compare(*candidates: CandidateLike, **given: Unpack[Options]) -> Report:
    """Measures the candidates, or the built-ins. Those that cannot run are in `run.errors`."""
    parsed = options.parse(given, prefix="")
    return measure([job_for(candidate, parsed) for candidate in candidates or built_ins(parsed)])


def check(
    candidate: CandidateLike,
    *others: CandidateLike,
    baseline: str | os.PathLike[str] | None = None,
    **given: Unpack[Options],
) -> Report:
    """Measures the candidates for `Report.passed`. Raises `LossprobeError` where the command
    exits with 2.
    """
    parsed = options.parse(given, prefix="")
    jobs = [job_for(named, parsed) for named in (candidate, *others)]
    return without_errors(measure(jobs, Baseline(Path(baseline)) if baseline else None))


def without_errors(report: Report) -> Report:
    """Raises if the report is neither a pass nor a failure."""
    if report.is_inconclusive:
        raise LossprobeError("\n".join(wording.unjudged_lines(report.run)))
    return report


def explain(candidate: CandidateLike, **given: Unpack[Options]) -> Explanation:
    """Traces the input given by `at`, or else the worst finding. Print the result."""
    from lossprobe.run import explanation

    job = job_for(candidate, options.parse(given, prefix=""))
    with open_pool([job], searches=True) as pool:
        return explanation.explain(pool, job)[1]


def fix(candidate: CandidateLike, write: bool = False, **given: Unpack[Options]) -> Patch:
    """A verified patch of the candidate's own source, which `write` applies. Print the result."""
    patch = patch_for(job_for(candidate, options.parse(given, prefix="")))
    if write and patch.diff:
        files.write_patch(patch)
    return patch


def patch_for(job: Job) -> Patch:
    """With the gate applied before and after."""
    from lossprobe.run.fix import fix

    with open_pool([job], searches=True) as pool:
        patch = fix(pool, job)
    for run in filter(None, (patch.before, patch.after)):
        rules.apply(run, [job.settings] * len(run.results), None)
    return patch


def scan(
    *targets: str | os.PathLike[str], exclude: Sequence[str] = (), **given: Unpack[Options]
) -> Report:
    """Finds the losses in folders or installed packages, and checks each. This runs their code.

    Those that cannot be judged are in `run.unjudged`.
    """
    patterns = [exclude] if isinstance(exclude, str) else exclude
    return scanned([*map(str, targets)] or ["."], patterns, options.parse(given, prefix=""))


def scanned(targets: Sequence[str], excluded: Sequence[str], parsed: Mapping[str, Any]) -> Report:
    from lossprobe.scanning import discover, runner

    run, jobs = runner.check_all(discover.discover(targets, excluded), parsed)
    return judged(
        run,
        [jobs[result.candidate].settings for result in run.results],
        [*jobs.values()],
        None,
        False,
    )


def built_ins(parsed: Mapping[str, Any]) -> list[str]:
    params = dict(parsed.get("param", ()))
    function = parsed.get("function") or ("focal" if params.keys() & {"gamma", "alpha"} else None)
    function = function or ("cross-entropy" if "base" in params else "bce-logits")
    if function not in BUILT_INS:
        raise LossprobeError(f"there are no built-in candidates for {function}: name one of yours")
    if params.get("pos_weight", 1) != 1:
        return list(WEIGHTED_BUILT_INS)
    return [name for name in BUILT_INS[function] if name not in BATCH_BUILT_INS]


def job_for(candidate: CandidateLike, parsed: Mapping[str, Any]) -> Job:
    settings = options.settings_from(parsed)
    if isinstance(candidate, str):
        return Job(Candidate(candidate, settings.hints), settings)
    return Job(
        Candidate(_name_of(candidate), settings.hints, pickled(candidate, _name_of(candidate))),
        settings,
    )


def measure(
    jobs: Sequence[Job],
    baseline: Baseline | None = None,
    whole_project: bool = False,
    pool: Pool | None = None,
) -> Report:
    jobs = baseline.applied_to(jobs) if baseline else jobs
    with nullcontext(pool) if pool else open_pool(jobs) as workers:
        run, settings = run_jobs(workers, list(dict.fromkeys(jobs)))
    return judged(run, settings, jobs, baseline, whole_project)


def judged(
    run: Run,
    settings: Sequence[options.Settings],
    jobs: Sequence[Job],
    baseline: Baseline | None,
    whole_project: bool,
) -> Report:
    outcome = rules.apply(run, settings, baseline)
    if baseline:
        run.lapses = rules.lapses(run, jobs, baseline, whole_project)
    return Report(run, outcome, [*dict.fromkeys(jobs)])


def update_baseline(jobs: Sequence[Job], baseline: Baseline, whole_project: bool) -> Report:
    """Accepts what the jobs find now. Other entries stay, unless this is the whole project."""
    files.check_writable(baseline.path)
    jobs = baseline.applied_to(jobs, pinning=False)

    def measured(jobs: Sequence[Job]) -> Report:
        report = measure(jobs)
        if report.run.unjudged:
            raise LossprobeError("\n".join(wording.unjudged_lines(report.run)))
        return report

    def with_margin(settings: options.Settings) -> options.Settings:
        return replace(settings, max_ulp=max(settings.max_ulp / 2, 0.5), seed=settings.seed + 1)

    report = measured(jobs)
    margins = measured([replace(job, settings=with_margin(job.settings)) for job in jobs])
    stale = rules.unmeasured(report.run, jobs, baseline, whole_project)
    baseline.entries = {key: entry for key, entry in baseline.entries.items() if key not in stale}
    accept(baseline, report.results, margins.results, any(job.settings.strict for job in jobs))
    baseline.write()
    for result in report.results:
        result.failures = []
    accepted = sum(finding.sets_verdict for result in report.results for finding in result.findings)
    return Report(report.run, rules.Outcome(accepted=accepted))


def _name_of(candidate: Callable[..., Any]) -> str:
    """A spec that the command line can load, if there is one."""
    name = getattr(candidate, "__name__", type(candidate).__name__)
    module = inspect.getmodule(candidate)
    path = getattr(module, "__file__", None) or ""
    if getattr(module, name, None) is candidate and path.endswith(".py"):
        return f"{os.path.relpath(path)}:{name}"
    return "loss" if name == "<lambda>" else name
