"""Shared by the tests: running the command, and reading results."""

import json
import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent


def loss(spec):
    """A spec under tests/losses."""
    return str(TESTS / "losses" / spec)


def command(*arguments):
    return [sys.executable, "-m", "lossprobe", *map(str, arguments)]


def cli(*arguments, cwd=None, env=None):
    done = subprocess.run(
        command(*arguments),
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        timeout=600,
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def strict_json(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(path.read_text(encoding="utf-8"), parse_constant=refuse)


def only(report):
    assert not report.run.errors, report.run.errors
    (result,) = report.results
    return result


def kinds(result):
    return {finding.kind for finding in result.findings}


def finding(result, kind, label_class=None):
    return next(
        each
        for each in result.findings
        if each.kind == kind and label_class in (None, each.label_class)
    )


def floats(texts):
    return tuple(map(float.fromhex, texts))


def faults(needing_frameworks):
    cases = json.loads((TESTS / "cases" / "faults.json").read_text())
    return [case for case in cases if case["autodiff"] == needing_frameworks]


def assert_fault_is_found(case):
    """At default effort, and with no word of the function or the witness."""
    import lossprobe

    options = {"dtype": case["dtype"]}
    if case["quantity"] != "value":
        options["quantity" if case["autodiff"] else "returns"] = case["quantity"]
    spec = f"{TESTS / 'cases' / 'faulty_losses.py'}:{case['candidate']}"
    result = only(lossprobe.compare(spec, **options))
    assert result.function == case["function"]
    assert case["params"].items() <= result.params.items()
    assert_replays(finding(result, case["kind"]))


def assert_replays(found):
    import shlex

    _, *arguments = shlex.split(found.replay)
    done = cli(*arguments)
    assert done.returncode == 1, done.stdout + done.stderr
    assert f"  {found.kind}" in done.stdout
