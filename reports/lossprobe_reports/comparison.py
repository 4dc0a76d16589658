"""What `compare` prints: the three tables, then the verdicts and the best candidate."""

from lossprobe_reports import ranking, summary, tables, terminal
from lossprobe_reports.model import Run, by_candidate
from lossprobe_reports.terminal import table_text, wrap


def render(run: Run) -> str:
    if not run.results:
        return terminal.joined([terminal.skipped_section(run)])
    name_of = terminal.short_names(run).__getitem__
    return terminal.joined(
        [
            table_text(tables.ulp_errors(run, name_of)),
            table_text(tables.overflows(run, name_of, brief=True)),
            table_text(tables.speeds(run, name_of)),
            _calls(run),
            terminal.skipped_section(run),
            table_text(tables.grid(run, name_of)._replace(title="Verdicts")),
            *map(terminal.wrap_line, ranking.sentences(run)),
            "--verbose prints every finding, with its cause.",
        ]
    )


def or_summary(run: Run) -> str:
    """For a run whose command is not known: the tables if it has rivals to compare."""
    return render(run) if ranking.rivals(run) else summary.render(run)


def _calls(run: Run) -> str:
    """Those of users' own code, and those with a remark."""
    lines = []
    for candidate, results in by_candidate(run).items():
        called, *others = tables.calls(results, brief=True)
        if others or ":" in candidate:
            lines += [wrap(f"{candidate}: {called}"), *(wrap(line, 4) for line in others)]
    return "\n".join(["How they were called", *lines]) if lines else ""
