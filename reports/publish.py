"""Regenerates reports/published/: `tox -e report`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from unittest import mock

import lossprobe
from lossprobe.catalog.functions import FUNCTIONS
from lossprobe_reports import html, markdown, numbers, plots, tables, wording
from lossprobe_reports.formats import render
from lossprobe_reports.model import Finding, Result, Run

SURVEY_POINTS = 1 << 17
FOLDER = Path(__file__).parent / "published"

# Each column's candidate and environment. Each Keras backend computes a loss its own way.
COLUMNS = {
    "torch": ("torch", {}),
    "tensorflow": ("tensorflow", {}),
    **{
        f"keras on {backend}": ("keras", {"KERAS_BACKEND": backend})
        for backend in ("tensorflow", "torch", "jax")
    },
    "optax": ("optax", {}),
    "mlx on the CPU": ("mlx", {}),
    **{name: (name, {}) for name in ("sklearn", "scipy", "statsmodels")},
}


def is_defect(finding: Finding) -> bool:
    """Not a guard on probabilities, which each library documents, nor an extreme input."""
    return finding.sets_verdict and finding.kind != "clipped"


def unconfirmed(library: str, results: list[Result]) -> list[str]:
    own = [result for result in results if result.candidate == library]
    return not_shown_directly(own, COLUMNS[library][1])


def not_shown_directly(results: list[Result], environment: dict[str, str]) -> list[str]:
    """The stated defects that a direct call, without lossprobe, does not show."""
    own = Run(results=results)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "direct.py").write_text(render(own, ".py"), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-c", RUNNER],
            cwd=folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )
    failing = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else []
    return [
        f"{wording.function_text(result)}, {wording.title(result)}: {finding.kind} "
        f"{wording.evidence(finding, result)}"
        for number, result in enumerate(own.results)
        for at, finding in enumerate(result.findings)
        if is_defect(finding)
        and not any(name.startswith(f"test_{number}_{at}_") for name in failing)
    ]


RUNNER = """
import json, sys, unittest
sys.modules["lossprobe"] = None
import direct
failing = []
for name, test in vars(direct).copy().items():
    try:
        name.startswith("test_") and test()
    except unittest.SkipTest:
        pass
    except Exception as error:
        if isinstance(error, AssertionError) or name.endswith("exception"):
            failing.append(name)
print(json.dumps(failing))
"""


def write(name: str, run: Run) -> None:
    (FOLDER / f"{name}.html").write_text(render(run, ".html"), encoding="utf-8")
    (FOLDER / f"{name}.csv").write_text(render(run, ".csv"), encoding="utf-8", newline="")


def cell(result: Result | None, label_class: str) -> str:
    """A label class's maximum or, if it fails, its verdict and the range that is safe."""
    if result is None:
        return "-"
    summary = next(summary for summary in result.by_label if summary.label_class == label_class)
    failures = [
        finding
        for finding in result.findings
        if finding.label_class == label_class and finding.sets_verdict
    ]
    if not failures:
        return f"{numbers.ulps(summary.max_ulp)} ULP"
    return f"{failures[0].verdict}; safe {wording.safe_text(summary, result)}"


def headline(title: str, run: Run, quantities: tuple[str, ...], classes: tuple[str, ...]) -> str:
    found = {
        (result.candidate, result.quantity): result
        for result in run.results
        if result.dtype == "float32"
    }
    columns = [(quantity, label) for quantity in quantities for label in classes]
    rows = [
        [name, *(cell(found.get((name, quantity)), label) for quantity, label in columns)]
        for name in dict.fromkeys(name for name, _ in found)
    ]
    headers = [
        "candidate",
        *(f"{quantity}, {wording.label_text(label)}" for quantity, label in columns),
    ]
    return markdown.table(tables.Table(title, headers, rows))


def verdict_grid(surveys: dict[str, Run]) -> str:
    rows = []
    for function, run in surveys.items():
        cells = {name: [] for name in COLUMNS}
        for result in run.results:
            if result.dtype == "float32":
                kinds = {finding.kind for finding in result.findings if finding.sets_verdict}
                cells[result.candidate].append(
                    "clipped" if kinds == {"clipped"} else result.verdict
                )
        rows.append(
            [
                f"[{function}]({function}.html)",
                *(" / ".join(cell) or "-" for cell in cells.values()),
            ]
        )
    lines = [["function", *COLUMNS], ["---"] * (1 + len(COLUMNS)), *rows]
    return (
        "## Libraries in float32, at the labels that they document: value / gradient\n\n"
        + "\n".join(f"| {' | '.join(line)} |" for line in lines)
    )


def survey(function: str, columns: Iterable[str] = COLUMNS, **options: object) -> Run:
    whole = Run()
    for column in columns:
        candidate, environment = COLUMNS[column]
        with mock.patch.dict(os.environ, environment):
            run = lossprobe.compare(candidate, function=function, **options).run
        if unexpected := [skipped for skipped in run.unjudged if "has no" not in skipped.reason]:
            raise SystemExit(str(unexpected))
        for item in (*run.results, *run.skipped, *run.errors):
            item.candidate = column
        settings = "".join(f"{name}={value} " for name, value in environment.items())
        for finding in (finding for result in run.results for finding in result.findings):
            finding.replay = settings + finding.replay
        whole.results += run.results
        whole.skipped += run.skipped + run.errors
        whole.environment |= run.environment
        print(function, column, "surveyed", file=sys.stderr)
    return whole


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    formulas = lossprobe.compare().run
    write("formulas", formulas)
    naive = next(
        result
        for result in formulas.results
        if (result.candidate, result.dtype) == ("naive", "float32")
    )
    plot = plots.error_by_input(naive)
    plot.title = "-z*log(s) - (1-z)*log(1-s) in float32: largest ULP error by logit"
    (FOLDER / "naive.svg").write_text(html.render_plot(plot), encoding="utf-8")

    surveys = {
        name: survey(name, points=None if name == "bce-logits" else SURVEY_POINTS)
        for name in FUNCTIONS
    }
    distinct = [
        column for column in COLUMNS if COLUMNS[column][0] != "keras"
    ]  # it is only searched
    swept = survey(
        "bce-logits", distinct, dtype="float32", quantity="value", labels=[0, 1], exhaustive=True
    )
    for name, run in {**surveys, "exhaustive": swept}.items():
        write(name, run)
    results = [result for run in (*surveys.values(), swept) for result in run.results]
    defects = sum(is_defect(finding) for result in results for finding in result.findings)
    with ThreadPoolExecutor(2) as threads:
        doubts = [
            doubt for found in threads.map(unconfirmed, COLUMNS, repeat(results)) for doubt in found
        ]
    environment = ", ".join(f"{name} {value}" for name, value in swept.environment.items())
    parts = [
        "# Published reports",
        "`tox -e report` writes this folder. Each HTML report has a CSV twin. Of the "
        f"{defects:,} library defects in them, {defects - len(doubts):,} were recomputed by a "
        "direct call, without lossprobe. A defect is a finding in the working range. The clamps "
        "and epsilons that libraries put on probabilities are `clipped`, and are not counted.",
        "The [survey](survey/README.md) lists the faults that `scan` finds in libraries.",
        "All ran on the CPU; MLX has other kernels for Apple's GPUs. statsmodels computes in "
        "float64, as its `fit` does on any data.",
        f"Measured with {environment}.",
        headline("Sigmoid cross-entropy at every float32 logit", swept, ("value",), ("0", "1")),
        "Maxima and ranges are exact. [Full report](exhaustive.html).",
        headline(
            "Its value and gradient in float32, searched",
            surveys["bce-logits"],
            ("value", "grad"),
            ("0", "1"),
        ),
        verdict_grid(surveys),
        "Each report covers all four dtypes: bce-logits at the default effort, the others with "
        f"{SURVEY_POINTS:,} points a result.",
        headline(
            "The built-in formulas in float32, searched", formulas, ("value",), ("0", "1", "soft")
        ),
        "`tf-step1` to `tf-step5` lead from `naive` to `tf-formula`; `lossprobe list` prints them. "
        "[Full report](formulas.html).",
        *markdown.bullets("Seen in a run, and not shown by a direct call", doubts),
    ]
    (FOLDER / "README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
