"""One self-contained page, with no script and no request. `serve` uses the same templates."""

import datetime
import functools
from collections import defaultdict

import jinja2
from markupsafe import Markup

from lossprobe_reports import numbers, plots, tables, wording
from lossprobe_reports.campaign import Overview, StoredFinding
from lossprobe_reports.model import VERDICTS, Result, Run, worst_first


def _as_text(value: object) -> object:
    """Before escaping: control and direction characters are spelled out, and lines are kept."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return "\n".join(map(wording.printable, value.split("\n")))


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
        numbers=numbers, plots=plots, tables=tables, wording=wording, clock=_clock
    )
    return environment


def _clock(seconds: float) -> str:
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%d %H:%M:%S} UTC"


def render(run: Run) -> str:
    alike: dict[object, list[Result]] = defaultdict(list)
    for result in run.results:
        alike[wording.function_text(result), result.dtype, result.quantity].append(result)
    verdicts = [result.verdict for result in run.results]
    return (
        _templates()
        .get_template("report.html")
        .render(
            run=run,
            results=worst_first(run.results),
            counts={
                verdict: verdicts.count(verdict)
                for verdict in reversed(VERDICTS)
                if verdict in verdicts
            },
            several_functions=len({result.function for result in run.results}) > 1,
            scatters=list(filter(None, map(plots.accuracy_against_speed, alike.values()))),
            fixes={result.fix: result.candidate for result in run.results if result.fix},
            seeds=sorted({result.seed for result in run.results}),
        )
    )


def render_plot(plot: plots.Plot) -> str:
    """A standalone SVG file."""
    return _templates().get_template("plot.svg").render(plot=plot)


def render_dashboard(overview: Overview) -> str:
    findings = sorted(
        overview.findings,
        key=lambda finding: (finding.status == "fixed", -VERDICTS.index(finding.finding.verdict)),
    )
    return _templates().get_template("dashboard.html").render(overview=overview, findings=findings)


def render_finding(stored: StoredFinding) -> str:
    return _templates().get_template("finding.html").render(stored=stored)
