"""One self-contained page, with no script and no request. `serve` shares its templates."""

import datetime
import functools
import itertools
import urllib.parse
from collections import defaultdict
from importlib import resources
from pathlib import PurePosixPath
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from lossprobe_references.formats import FORMATS
from lossprobe_reports import commands, faults, numbers, plots, ranking, tables, wording
from lossprobe_reports.campaign import OPEN, Overview, StoredFinding
from lossprobe_reports.model import SEVERITIES, Result, Run, by_candidate, worst_first

_MOST_OPEN = 2  # candidates whose sections are unfolded; more would make a page too long to read


def _as_text(value: object) -> object:
    """Before escaping: control and direction characters are spelled out, and lines are kept."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return wording.printable_lines(value)


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lossprobe_reports"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        commands=commands,
        faults=faults,
        numbers=numbers,
        plots=plots,
        tables=tables,
        wording=wording,
        clock=_clock,
        duration=_duration,
        diff_of=_diff_of,
    )
    return environment


def _clock(seconds: float) -> str:
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%d %H:%M:%S} UTC"


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


class _Diff(NamedTuple):
    notes: list[str]
    lines: list[tuple[str, str]]
    """Each with its style."""
    address: str
    """The whole patch as a URL, to save without a request."""


def _diff_of(patch: str) -> _Diff:
    """Schema 1 held a function's source, which has no notes and no marked lines."""
    lines = patch.removesuffix("\n").split("\n")
    start = next((at for at, line in enumerate(lines) if line.startswith("--- ")), None)
    if start is None:
        return _Diff([], [("", line) for line in lines], "")
    styles = {"--- ": "heading", "+++ ": "heading", "@@ -": "heading", "+": "added", "-": "removed"}
    return _Diff(
        lines[:start],
        [(styles.get(line[:4]) or styles.get(line[:1], ""), line) for line in lines[start:]],
        "data:text/x-diff," + urllib.parse.quote(patch, errors="backslashreplace"),
    )


class _Candidate(NamedTuple):
    name: str
    results: list[Result]
    worst: Result
    """That of its first fault, if it has one."""
    faults: list[faults.Fault]


def _candidate(name: str, results: list[Result]) -> _Candidate:
    found = faults.worth_showing(results)
    usual = sorted(results, key=lambda result: result.dtype != "float32")
    worst = worst_first([result for result in usual if not result.stale] or usual)[0]
    if found and (found[0].result.verdict, found[0].result.stale) == (worst.verdict, worst.stale):
        worst = found[0].result
    return _Candidate(name, results, worst, found)


def _title(run: Run, candidates: list[_Candidate]) -> str:
    if len(candidates) == 1:
        return f"{candidates[0].name}: {wording.verdict_text(candidates[0].worst)}"
    functions = {wording.function_text(result) for result in run.results}
    if len(functions) == 1 and ranking.rivals(run):
        proven = all(result.coverage == "exhaustive" for result in run.results)
        return f"{len(candidates)} candidates for {functions.pop()}" + ", at every input" * proven
    names = [candidate.name for candidate in candidates] or [one.candidate for one in run.errors]
    levels = zip(*(PurePosixPath(name.rpartition(":")[0]).parts for name in names), strict=False)
    shared = itertools.takewhile(lambda level: len(set(level)) == 1, levels)
    folder = PurePosixPath(*(level[0] for level in shared))
    if len(candidates) > 1 and folder.name:
        return f"{len(names)} losses in {folder}"
    more = f" and {len(names) - 1} more" * (len(names) > 1)
    return f"{names[0]}{more}" if names else "No results"


def _scatters(run: Run) -> list[plots.Plot]:
    alike: dict[object, list[Result]] = defaultdict(list)
    for function, group in ranking.rivals(run).items():
        for result in (result for results in group.values() for result in results):
            alike[function, result.dtype, result.quantity].append(result)
    groups = sorted(alike.values(), key=lambda results: results[0].dtype != "float32")
    return list(filter(None, map(plots.accuracy_against_speed, groups)))


def render(run: Run) -> str:
    candidates = [_candidate(name, results) for name, results in by_candidate(run).items()]
    return (
        _templates()
        .get_template("report.html")
        .render(
            run=run,
            title=_title(run, candidates),
            candidates=candidates,
            unfolded=len(candidates) <= _MOST_OPEN,
            dtypes=[dtype for dtype in FORMATS if any(one.dtype == dtype for one in run.results)],
            best=ranking.sentences(run),
            scatters=_scatters(run),
            seeds=sorted({result.seed for result in run.results}),
        )
    )


def render_plot(plot: plots.Plot) -> str:
    """A standalone SVG file."""
    return _templates().get_template("plot.svg").render(plot=plot)


def render_dashboard(overview: Overview) -> str:
    groups = defaultdict[str, list[StoredFinding]](list)
    for stored in sorted(overview.findings, key=lambda one: SEVERITIES.index(one.finding.severity)):
        is_open = stored.status in OPEN
        name = ("notes" if stored.finding.is_note else "open") if is_open else stored.status
        groups[name].append(stored)
    return _templates().get_template("dashboard.html").render(overview=overview, groups=groups)


def render_waiting(reason: str, is_missing: bool) -> str:
    """The dashboard while its store cannot be read."""
    return _templates().get_template("waiting.html").render(reason=reason, is_missing=is_missing)


def render_finding(stored: StoredFinding) -> str:
    page = _templates().get_template("finding.html")
    return page.render(stored=stored, is_open=stored.status in OPEN)


def live_script() -> str:
    return resources.files("lossprobe_reports").joinpath("templates/live.js").read_text("utf-8")
