"""Shared by the tests: running the command, and reading results."""

import dataclasses
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cloudpickle

import lossprobe
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.catalog.functions import DEFAULT_FUNCTION
from lossprobe.measure.case import Case
from lossprobe.scoring.expected import Expected
from lossprobe_references.formats import FLOAT32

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


def damaged_copy(folder, file, before, after):
    """The environment in which `lossprobe` is a copy with one edit."""
    copy = folder / "lossprobe"
    shutil.copytree(
        Path(lossprobe.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    source = (copy / file).read_text()
    assert before in source
    (copy / file).write_text(source.replace(before, after, 1))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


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
    options = {"dtype": case["dtype"]}
    if case["quantity"] != "value":
        options["quantity" if case["autodiff"] else "returns"] = case["quantity"]
    spec = f"{TESTS / 'cases' / 'faulty_losses.py'}:{case['candidate']}"
    report = lossprobe.compare(spec, **options)  # other soft labels get a result of their own
    (result,) = (each for each in report.results if each.truth == "reference")
    assert result.function == case["function"]
    assert case["params"].items() <= result.params.items()
    assert_replays(finding(result, case["kind"]))


def assert_replays(found):
    _, *arguments = shlex.split(found.replay)
    done = cli(*arguments, "--verbose")
    assert done.returncode == 1, done.stdout + done.stderr
    assert f"  {found.kind}" in done.stdout


def assert_blames(explanation, cause, code):
    """The first cause, and that the named line is the one that holds `code`."""
    assert explanation.diagnosis.causes, explanation.diagnosis
    first = explanation.diagnosis.causes[0]
    assert (first.cause, code in first.code) == (cause, True), str(explanation)


def diagnose(spec, at, dtype="float32", quantity="value", **options):
    report = lossprobe.check(loss(spec), dtype=dtype, at=at, quantity=quantity, **options)
    return report.results[0].findings[0].diagnosis


def assert_diagnosed(spec, at, cause, code, last, **options):
    """`last` is the last operation named as carrying the damage on."""
    diagnosis = diagnose(spec, at, **options)
    assert diagnosis.causes, diagnosis.untraced
    first = diagnosis.causes[0]
    assert (first.cause, diagnosis.causes[-1].operation) == (cause, last)
    assert code in first.code
    assert all(spec.partition(":")[0] in each.place for each in diagnosis.causes)


def explain_fault(name):
    case = next(each for each in faults(False) + faults(True) if each["candidate"] == name)
    options = {"dtype": case["dtype"], "at": [each[0] for each in case["inputs"]]}
    if case["quantity"] != "value":
        options["quantity" if case["autodiff"] else "returns"] = case["quantity"]
    if case["reduction"] != "none":
        options["batch"] = 4096
    return lossprobe.explain(f"{TESTS / 'cases' / 'faulty_losses.py'}:{name}", **options)


def patched_source(patch):
    ((_, new),) = patch.files.values()
    return new.decode()


def run_without_lossprobe(test_file, cwd):
    """pytest's closing line."""
    code = "import sys, pytest; sys.modules['lossprobe'] = None; pytest.main(sys.argv[1:])"
    arguments = [sys.executable, "-c", code, "-q", "--tb=line", "-p", "no:cacheprovider", test_file]
    return subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, check=False).stdout


HOSTILE = '=1+1 | <script>document.title="hit"</script><img src=x> [a](b) `c` \x1b[31m """\n@'


def hostile_run():
    """A failing and a passing result, with markup in each text that comes from a user."""
    run = lossprobe.compare("naive", "stable", dtype="float32").run
    result = run.results[0]
    result.candidate = result.called = HOSTILE
    result.remarks = result.skipped = [HOSTILE]
    for each in result.findings:
        each.replay = each.witness.detail = HOSTILE
        for cause in each.diagnosis.causes if each.diagnosis else ():
            cause.code = cause.place = HOSTILE
    return run


def renamed(run, count):
    """As a scan of `count` copies of its candidate gives."""
    results = [
        dataclasses.replace(result, candidate=f"pkg/losses.py:Loss{number}")
        for number in range(count)
        for result in run.results
    ]
    return dataclasses.replace(run, results=results)


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def accuracy(results):
    """Without what depends on the clock."""
    return [dataclasses.replace(each, timings=[], ns_per_element=None) for each in results]


def gate_case(number, folder):
    """A copy of one of the reproductions in tests/cases/gate."""
    (source,) = (TESTS / "cases" / "gate").glob(f"{number:02}-*")
    shutil.copytree(source, folder, dirs_exist_ok=True)
    return folder


def checked(*arguments, cwd, env=None):
    """The exit status of `check`, the results that it wrote, and all that it printed."""
    done = cli("check", *arguments, "--workers=1", "--out=result.json", cwd=cwd, env=env)
    return done.returncode, strict_json(cwd / "result.json")["results"], done.stdout + done.stderr


def verdicts(results):
    return [each["verdict"] for each in results]


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True, check=False
    )
    return bool(state.stdout.strip()) and not state.stdout.strip().startswith("Z")


def case_for(loss, format=FLOAT32, function=DEFAULT_FUNCTION, quantity="value"):
    expected = Expected(function, function.params({}), quantity, format)
    convention = Convention(labelled=function.labelled, returns=(quantity,))
    return Case(
        Candidate("loss", pickled=cloudpickle.dumps(loss)),
        None,
        convention,
        expected,
        10,
        function.domain,
    )
