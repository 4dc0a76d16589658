"""The Python API. The command line is a thin layer over it."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

from lossprobe import files, options
from lossprobe.candidates.catalog import BATCH_BUILT_INS, BUILT_INS, WEIGHTED_BUILT_INS
from lossprobe.candidates.convention import Candidate
from lossprobe.errors import LossprobeError
from lossprobe.gate import failing_findings
from lossprobe.pipeline.job import Job
from lossprobe.pipeline.running import pool_size, run_jobs
from lossprobe.workers.pool import Pool
from lossprobe_reports import terminal, wording
from lossprobe_reports.model import Finding, Result, Run

CandidateLike: TypeAlias = str | Callable[..., Any]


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


@dataclass(frozen=True)
class Report:
    run: Run
    """Everything that the result JSON holds."""
    failures: list[tuple[Result, Finding]]
    """The findings that fail the gate."""

    @property
    def results(self) -> list[Result]:
        return self.run.results

    @property
    def passed(self) -> bool:
        return not self.failures and not self.run.errors

    def write(self, path: str | os.PathLike[str]) -> None:
        """In the format that the extension names."""
        files.write_report(self.run, Path(path))

    def __str__(self) -> str:
        return terminal.render(self.run)


def compare(*candidates: CandidateLike, **given: Unpack[Options]) -> Report:
    """Measures the candidates, or the built-ins. Those that cannot run are in `run.errors`."""
    parsed = options.parse(given, prefix="")
    return measure(jobs_for(candidates or built_ins(parsed), parsed))


def check(candidate: CandidateLike, *others: CandidateLike, **given: Unpack[Options]) -> Report:
    """Measures the candidates for `Report.passed`. Raises `LossprobeError` if one cannot run."""
    report = compare(candidate, *others, **given)
    if report.run.errors:
        raise LossprobeError("\n".join(map(wording.omission_text, report.run.errors)))
    return report


def built_ins(parsed: Mapping[str, Any]) -> list[str]:
    params = dict(parsed.get("param", ()))
    function = parsed.get("function") or ("focal" if params.keys() & {"gamma", "alpha"} else None)
    function = function or ("cross-entropy" if "base" in params else "bce-logits")
    if function not in BUILT_INS:
        raise LossprobeError(f"there are no built-in candidates for {function}: name one of yours")
    if params.get("pos_weight", 1) != 1:
        return list(WEIGHTED_BUILT_INS)
    return [name for name in BUILT_INS[function] if name not in BATCH_BUILT_INS]


def jobs_for(candidates: Sequence[CandidateLike], parsed: Mapping[str, Any]) -> list[Job]:
    settings = options.settings_from(parsed)
    jobs = []
    for each in candidates:
        if isinstance(each, str):
            jobs.append(Job(Candidate(each, settings.hints), settings))
        else:
            jobs.append(Job(Candidate(_name_of(each), settings.hints, _pickle(each)), settings))
    return list(dict.fromkeys(jobs))


def measure(jobs: Sequence[Job]) -> Report:
    with Pool(pool_size(jobs)) as pool:
        run, settings = run_jobs(pool, jobs)
    failures = [
        (result, finding)
        for result, each in zip(run.results, settings, strict=True)
        for finding in failing_findings(result, each)
    ]
    return Report(run, failures)


def _name_of(candidate: Callable[..., Any]) -> str:
    """A spec that the command line can load, if there is one."""
    name = getattr(candidate, "__name__", type(candidate).__name__)
    module = inspect.getmodule(candidate)
    path = getattr(module, "__file__", None) or ""
    if getattr(module, name, None) is candidate and path.endswith(".py"):
        return f"{os.path.relpath(path)}:{name}"
    return "loss" if name == "<lambda>" else name


def _pickle(candidate: Callable[..., Any]) -> bytes:
    import cloudpickle

    if not callable(candidate):
        raise LossprobeError(f"a candidate is a name or a callable, not {candidate!r}")
    try:
        return bytes(cloudpickle.dumps(candidate))
    except Exception as error:
        raise LossprobeError(
            f"{_name_of(candidate)} cannot be sent to a worker ({error}); name it as file.py:name"
        ) from error
