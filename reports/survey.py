"""Scans the libraries in `survey.toml`, and writes reports/published/survey/.

`python reports/survey.py FOLDER` keeps each scan and patch in FOLDER, and reuses those it finds.
It stops if a harmful verdict is not in `survey.toml`, or if a direct call does not show it.
"""

import csv
import fnmatch
import io
import math
import os
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

import lossprobe
from lossprobe.scanning.discover import discover
from lossprobe_reports import json, scan, wording
from lossprobe_reports.model import Result, Run
from publish import not_shown_directly

HERE = Path(__file__).parent
DATA = tomllib.loads((HERE / "survey.toml").read_text(encoding="utf-8"))
FOLDER = HERE / "published" / "survey"


def matches(candidate: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(candidate, pattern) for pattern in patterns)


def scanned(package: dict[str, Any], kept: Path) -> Run:
    path = kept / f"{package['name']}.json"
    if not path.exists():
        exclude = package.get("exclude", [])
        if package.get("once"):  # its models each hold a copy of the same loss
            losses = discover(package["targets"]).losses
            firsts = {loss.name: loss.spec for loss in reversed(losses)}
            exclude = [loss.spec for loss in losses if firsts[loss.name] != loss.spec]
        with mock.patch.dict(os.environ, package.get("environment", {})):
            lossprobe.scan(*package["targets"], exclude=exclude).write(path)
    return json.parse(path.read_text(encoding="utf-8"))


def harmful(run: Run) -> list[Result]:
    return [result for result in run.results if result.verdict in ("wrong", "broken")]


def entry_of(package: str, candidate: str) -> dict[str, Any] | None:
    entries = (*DATA["fault"], *DATA["documented"])
    return next((it for it in entries if matches(f"{package}/{candidate}", it["losses"])), None)


def doubts(package: dict[str, Any], run: Run) -> list[str]:
    results = harmful(run)
    unlisted = [it.candidate for it in results if not entry_of(package["name"], it.candidate)]
    for result in results:
        result.findings = [finding for finding in result.findings if finding.verdict != "lossy"]
    return [*unlisted, *not_shown_directly(results, package.get("environment", {}))]


def reproduced(fault: dict[str, Any], environment: dict[str, str]) -> str:
    """What its code prints, which must be materially off."""
    command = [sys.executable, "-c", fault["code"]]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    got = float(done.stdout)
    if math.isclose(got, fault["true"], rel_tol=1e-3, abs_tol=1e-3):
        raise SystemExit(f"{fault['title']}: the reproduction gives the true value")
    return f"{got:.7g}"


def patch_of(candidate: str, environment: dict[str, str], path: Path) -> str:
    if not path.exists():
        with mock.patch.dict(os.environ, environment):
            patch = lossprobe.fix(candidate, dtype="float32", points=4000)
        left = "It mends only a part.\n" * bool(patch.after and patch.after.failed)
        notes = "".join(f"{note}\n" for note in patch.notes)
        path.write_text(patch.diff and f"{left}{notes}\n```diff\n{patch.diff}```", "utf-8")
    return path.read_text("utf-8").strip()


def section(number: int, fault: dict[str, Any], runs: dict[str, Run], kept: Path) -> str:
    found = [
        (package, result.candidate)
        for package in DATA["package"]
        for result in harmful(runs[package["name"]])
        if entry_of(package["name"], result.candidate) is fault
    ]
    (package, candidate), *_ = found
    environment = package.get("environment", {})
    names = dict.fromkeys(f"`{name.rpartition(':')[2]}`" for _, name in found)
    where = dict.fromkeys(f"{one['name']} {version(one['distribution'])}" for one, _ in found)
    file = kept / f"{package['name']}-{candidate.rpartition(':')[2]}.md"
    parts = [
        f"## {number}. {fault['title']}",
        f"{', '.join(where)}: {', '.join(names)}. {fault['cause'].strip()}"
        + f" Reported upstream: {fault.get('upstream')}." * ("upstream" in fault),
        f"```python\n{fault['code'].strip()}\n```",
        f"It prints {reproduced(fault, environment)}, and the true value is {fault['true']:.7g}.",
        patch_of(candidate, environment, file) or "`lossprobe fix` has no patch for it.",
    ]
    return "\n\n".join(parts)


def coverage(runs: dict[str, Run]) -> str:
    rows = []
    for package in DATA["package"]:
        run = runs[package["name"]]
        unjudged = {skipped.candidate for skipped in run.unjudged} - {
            it.candidate for it in harmful(run)
        }
        apart = {name for name in unjudged if matches(name, package.get("needs_more", []))}
        simple = len(run.places) - len(apart)
        counts = [
            len(run.places),
            simple,
            simple - len(unjudged - apart),
            len({it.candidate for it in harmful(run)}),
        ]
        rows.append([package["name"], version(package["distribution"]), *counts])
    totals = [sum(row[at] for row in rows) for at in range(2, 6)]
    head = [
        "package",
        "version",
        "losses found",
        "of tensors and simple options",
        "judged",
        "failing",
    ]
    lines = [head, ["---"] * len(head), *rows, ["all", "", *totals]]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def verdicts(runs: dict[str, Run]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["package", "loss", "verdict", "takes", "finding or reason"])
    for name, run in runs.items():
        worst, reasons = scan.worst_results(run), {it.candidate: it.reason for it in run.unjudged}
        for candidate in run.places:
            result = worst.get(candidate)
            finding = result and scan.leading_finding(result)
            said = wording.headline(finding, result) if finding else reasons.get(candidate, "")
            cells = [result.verdict, " ".join(result.signature)] if result else ["not judged", ""]
            writer.writerow([name, candidate, *cells, said[:160]])
    return text.getvalue()


def main(kept: Path) -> None:
    runs = {package["name"]: scanned(package, kept) for package in DATA["package"]}
    table = verdicts(runs)
    if found := [doubt for one in DATA["package"] for doubt in doubts(one, runs[one["name"]])]:
        raise SystemExit("\n".join(found))
    faults = [*enumerate(DATA["fault"], 1)]
    parts = [
        "# Survey of library losses",
        DATA["introduction"].strip(),
        "\n".join(f"{number}. {fault['title']}" for number, fault in faults),
        *(section(number, fault, runs, kept) for number, fault in faults),
        "## Failing, and not counted",
        "\n".join(f"- {entry['why'].strip()}" for entry in DATA["documented"]),
        "## Coverage",
        DATA["coverage"].strip(),
        coverage(runs),
    ]
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    (FOLDER / "losses.csv").write_text(table, encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
