"""Every format shows the result, and users' text stays text in it."""

import copy
import csv
import io
import re
from json import loads
from xml.etree import ElementTree

import pytest

import lossprobe
from helpers import HOSTILE, TESTS, hostile_run, strict_json
from lossprobe.config import files
from lossprobe_reports import changes, comparison, json, numbers, summary, terminal
from lossprobe_reports.formats import FORMATS, render

pytestmark = pytest.mark.quick


@pytest.fixture(scope="module")
def run():
    return hostile_run()


def test_json_round_trips(run):
    assert json.parse(json.render(run)) == run


def assert_holds_all_of(old, new):
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds_all_of(value, new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_holds_all_of(*pair)
    else:
        assert old == new


def test_a_stored_result_of_schema_1_still_opens_whole():
    path = TESTS / "formats" / "result-1.json"
    assert_holds_all_of(strict_json(path) | {"schema": 2}, loads(json.render(files.read_run(path))))
    for extension in FORMATS:
        assert "naive" in render(files.read_run(path), extension)


def test_a_newer_schema_is_refused():
    with pytest.raises(ValueError, match="schema 3"):
        json.parse('{"schema": 3, "results": {}}')


@pytest.mark.parametrize("view", [terminal, summary, comparison])
def test_the_terminal_gets_no_control_characters(run, view):
    text = view.render(run)
    assert "\\x1b" in text
    assert all(each.isprintable() for each in text.splitlines())


def test_markdown_has_no_live_markup(run):
    text = render(run, ".md")
    outside_code = re.sub(r"(`+) .*? \1(?!`)|</?(details|summary)>", "", text)
    assert not {"<", "`", "["} & set(outside_code)
    tables = [part for part in text.split("\n\n") if part.startswith("|")]
    assert len(tables) == 4
    assert all(len({row.count("|") for row in table.splitlines()}) == 1 for table in tables)


def test_csv_cells_are_not_formulas(run):
    header, *rows = csv.reader(io.StringIO(render(run, ".csv")))
    assert len(rows) == len(run.results[0].findings) + 1
    assert {len(row) for row in rows} == {len(header)}
    assert rows[0][0].startswith("'=")


def test_junit_fails_what_the_gate_fails(run):
    suite = ElementTree.fromstring(render(run, ".xml").encode())[0]
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [[child.tag for child in case] for case in suite] == [["failure"], ["system-out"]]
    assert "<script>" in suite[0].get("classname")


def test_html_escapes(run):
    page = render(run, ".html")
    assert "<script" not in page
    assert "&lt;script&gt;" in page


def test_regression_tests_keep_names_as_strings(run):
    namespace = {}
    exec(render(run, ".py"), namespace)
    assert (
        HOSTILE
        in next(each for name, each in namespace.items() if name.startswith("test_")).__doc__
    )


def test_changes_between_two_versions():
    first, second, other_seed = (
        lossprobe.compare(name, dtype="float32", points=50_000, seed=seed).run
        for name, seed in (("tf-formula", 0), ("naive", 0), ("naive", 1))
    )
    (worse,), (better,) = changes.changes(first, second).rows, changes.changes(second, first).rows
    assert worse[4:6] == ["worse", "lossy to broken"]
    assert "new nan at label 1" in worse[6]
    assert (better[4], "no more nan at label 1" in better[6]) == ("better", True)
    assert changes.changes(second, other_seed).rows[0][4] == "same"
    renamed = copy.deepcopy(second)
    renamed.results[0].dtype = "float16"
    assert [row[4] for row in changes.changes(second, renamed).rows] == ["gone", "new"]


@pytest.mark.parametrize(
    ("error", "text"),
    [(0.5, "0.5"), (0.5000001, "0.501"), (9.991, "10"), (8388594.5, "8.39e6"), (1e300, "1e300")],
)
def test_printed_errors_round_up(error, text):
    assert numbers.ulps(error) == text
