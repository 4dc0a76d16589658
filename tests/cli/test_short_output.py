"""What `check` prints without --verbose, its colours, and the Markdown that is cut to fit."""

import copy
import os
import pty
import re
import shlex
import subprocess

import pytest

import lossprobe
from helpers import cli, command, floats, only, renamed, strict_json
from lossprobe_reports import commands, json, ranking, summary, wording
from lossprobe_reports.formats import render
from lossprobe_reports.model import Skipped


@pytest.fixture(scope="module")
def naive():
    return lossprobe.check("naive", points=50_000)


def test_a_faulty_loss_in_four_dtypes_fits_a_screen():
    done = cli("check", "naive", "--points=50000")
    lines = done.stdout.splitlines()
    assert (done.returncode, len(lines) <= 40, max(map(len, lines)) <= 100) == (1, True, True)
    assert re.fullmatch(r"naive +value( +broken){4}", lines[2])
    assert "broken: NaN for x from 16.6 up, in float32" in lines[:12]
    assert [done.stdout.count(f"{cause} in ") for cause in ("absorption", "overflow")] == [1, 1]
    for text in ("at x=17, z=1", "s = 1 / (1 + exp(-x))", "hazard: NaN", "lossprobe fix naive"):
        assert text in done.stdout
    assert "\x1b" not in done.stdout


def test_many_causes_still_fit(naive):
    run = copy.deepcopy(naive.run)
    findings = [finding for result in run.results for finding in result.findings]
    for line, finding in enumerate(one for one in findings if one.diagnosis):
        finding.diagnosis.causes[0].place = f"losses.py:{line}"
    text = summary.render(run)
    assert (text.count("\n") <= 38, "hazard: " in text, "more causes" in text) == (True,) * 3


def test_a_fault_that_spares_some_labels_names_the_others(naive):
    run = copy.deepcopy(naive.run)
    run.results = run.results[2:3]
    run.results[0].findings = run.results[0].findings[:1]
    assert "NaN for x from 16.6 up, with label 1, in float32" in summary.render(run)


def test_verbose_has_every_finding(naive):
    statements = (wording.evidence(one, it) for it in naive.results for one in it.findings)
    flowing = " ".join(naive.details.split())
    assert all(statement in flowing for statement in statements)


def test_the_suggested_command_explains_that_fault(naive):
    finding = next(one for one in naive.results[2].findings if one.kind == "lost-digits")
    assert "--fail-on" in finding.replay
    done = cli(*shlex.split(commands.explain(finding))[1:])
    assert (done.returncode, "cause: absorption in add" in done.stdout) == (0, True)


def test_no_word_or_figure_goes_unexplained(naive):
    run = copy.deepcopy(naive.run)
    result = run.results[2]
    lossy = next(one for one in result.findings if one.kind == "lost-digits")
    result.max_ulp = result.by_label[0].max_ulp = lossy.worst.ulp = 1e300
    result.findings[0].diagnosis.causes[0].place, result.variable = "?", "spread"
    report = lossprobe.Report(run, naive.gate)
    for text in (str(report), report.details, render(run, ".md"), render(run, ".html")):
        assert not re.search(r"1e300|at \?|spread", text)
    assert "no correct digit" in wording.statement(lossy, result)


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_asks_for_none(naive, env, coloured, tmp_path):
    (tmp_path / "run.json").write_text(json.render(naive.run))
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    with subprocess.Popen(command("report", tmp_path / "run.json"), stdout=theirs, env=env):
        first = b""
        while b"--verbose" not in first:
            first += os.read(ours, 1 << 16)
    for descriptor in (ours, theirs):
        os.close(descriptor)
    assert (b"\x1b[1;31mbroken\x1b[0m" in first) == (b"\x1b" in first) == coloured


def test_markdown_fits_a_github_comment(naive):
    run = renamed(naive.run, 150)
    run.errors = [Skipped(f"pkg/other.py:f{at}", f"reason {at} " * 40) for at in range(300)]
    text = render(run, ".md")
    assert len(text.encode()) < 65_536
    assert "150 of 150 candidates can hurt training" in text[:200]
    assert all(part in text for part in ("Loss149 | value", "NaN for x from 16.6", "did not fit"))
    assert text.count("<details>") == text.count("</details>")


def test_no_harmful_candidate_is_called_the_best(naive):
    (sentence,) = ranking.sentences(renamed(naive.run, 2))
    assert sentence.startswith("Best: none for bce-logits")


def test_the_json_has_the_patch_that_a_page_sought(tmp_path):
    flags = ["--dtype=float32", "--labels=1", "--points=2000", "--out=r.json", "--out=r.md"]
    cli("check", "naive", *flags, cwd=tmp_path)
    (result,) = strict_json(tmp_path / "r.json")["results"]
    assert "\n+++ " in result["fix"]
    assert result["fix"] in (tmp_path / "r.md").read_text()


def test_a_safe_range_lies_where_the_function_has_a_value(tmp_path):
    (tmp_path / "l.py").write_text("import numpy as np\ndef f(x): return np.log(1 - np.exp(x))\n")
    options = {"dtype": "float32", "points": 20_000, "takes": "x=real[N]"}
    result = only(lossprobe.compare(f"{tmp_path}/l.py:f", **options))
    (figures,) = result.by_label
    low, high = floats(figures.safe_range)
    assert low < -1 < high < 0
    assert floats(figures.finite_range)[1] < 0
