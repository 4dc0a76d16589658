"""The HTML report in Chromium."""

import copy
import subprocess

import pytest

import lossprobe
from browsing import assert_fits, assert_readable, unfold
from helpers import hostile_run, loss, renamed
from lossprobe.catalog.candidates import BUILT_INS
from lossprobe.config import files
from lossprobe_reports.model import Skipped


@pytest.fixture(scope="module")
def built_ins():
    return lossprobe.compare(*list(BUILT_INS["bce-logits"])[:9], "stable").run


@pytest.fixture
def show(page, tmp_path):
    def show(run):
        path = tmp_path / "report.html"
        files.write_report(run, path)
        page.goto(path.as_uri())
        return path

    return show


def only_of(run, name):
    run = copy.deepcopy(run)
    run.results = [one for one in run.results if (one.candidate, one.dtype) == (name, "float32")]
    return run


def height(page):
    return page.evaluate("document.documentElement.scrollHeight")


def test_ten_candidates_lead_with_the_answer_and_contents(page, show, built_ins):
    path = show(built_ins)
    assert path.stat().st_size < 3_000_000
    assert page.requested == [path.as_uri()]
    assert page.title() == "10 candidates for bce-logits · lossprobe"
    best = page.locator(".best")
    assert ("Best: stable" in best.inner_text(), best.bounding_box()["y"] < 200) == (True, True)
    assert height(page) < 3000
    assert page.locator("details.result figure").count() == 120
    onset = page.locator("#candidate1").get_by_text("NaN for x from 16.6 up")
    assert not onset.is_visible()
    page.click("nav a:text-is('naive')")
    assert onset.is_visible()
    unfold(page)
    assert_fits(page)


def test_a_scan_of_a_hundred_losses_stays_short(page, show, built_ins):
    run = renamed(only_of(built_ins, "naive"), 100)
    for result in run.results:
        result.truth = "own-formula"
    run.errors = [Skipped(f"pkg/other.py:f{at}", f"reason {at}") for at in range(60)]
    show(run)
    assert "100 of 100 candidates can hurt training" in page.inner_text(".answer")
    assert page.title() == "100 losses in pkg/losses.py · lossprobe"
    assert "60 more could not be judged" in page.inner_text(".answer")
    assert page.locator("nav").bounding_box()["y"] < 300
    assert (height(page) < 9000, page.locator(".best, .scatters").count()) == (True, 0)
    page.click(".alert a")
    assert page.get_by_text("reason 59").is_visible()


def test_the_error_plot_names_its_axes_its_budget_and_its_onsets(page, show, built_ins):
    show(only_of(built_ins, "naive"))
    assert page.title() == "naive: broken · lossprobe"
    plot = page.get_by_role("img", name="Error by input")
    texts = plot.locator("text").all_text_contents()
    wanted = {
        "the input, x",
        "largest error, in ULP",
        "budget 10",
        "NaN from 16.6",
        "NaN from -88.7",
    }
    assert wanted <= set(texts)
    onset, low, high = (
        plot.get_by_text(text, exact=True).first.bounding_box()
        for text in ("NaN from 16.6", "10", "100")
    )
    assert low["x"] < onset["x"] + onset["width"] / 2 < high["x"] + high["width"]


def test_candidates_that_overlap_keep_their_height_and_broken_ones_are_apart(page, show, built_ins):
    run = renamed(only_of(built_ins, "tf-formula"), 6)
    run.results += only_of(built_ins, "naive").results + only_of(built_ins, "stable").results
    run.results[-2].max_ulp = 0.5  # where it answers at all
    show(run)

    def boxes(selector):
        return [one.bounding_box() for one in page.locator(f".scatters {selector}").all()]

    (lossy,) = {box["y"] for box in boxes("circle.lossy")}
    assert boxes("circle.broken")[0]["y"] < lossy < boxes("circle.accurate")[0]["y"]
    assert len({(box["x"], box["y"]) for box in boxes("text.number")}) == 8
    assert {"no answer", "≥1e8"} <= set(page.locator(".scatters text").all_text_contents())


def test_a_loss_of_several_tensors_gets_the_way_to_its_witness(page, show):
    takes = ["pred=real[N]", "target=real[N]"]
    show(
        lossprobe.compare(loss("others.py:log_cosh"), takes=takes, dtype="float32", points=2000).run
    )
    plot = page.get_by_role("img", name="Error on the way to the failing input")
    assert plot.is_visible()
    assert (plot.locator("circle").count() > 5, plot.locator(".unanswered").count() > 0) == (
        True,
        True,
    )


def test_safe_ranges_keep_their_heading_on_a_phone(page, show, built_ins):
    show(only_of(built_ins, "naive"))
    page.set_viewport_size({"width": 390, "height": 800})
    cell = page.locator(".ranges td").nth(1)
    assert "safe x" in cell.evaluate("cell => getComputedStyle(cell, '::before').content")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_schemes_can_be_read(page, show, built_ins, scheme):
    show(built_ins)
    assert_readable(page, scheme)


def test_the_patch_applies_as_copied_and_as_saved(page, tmp_path, monkeypatch):
    source = (
        "import numpy as np\ndef softplus(x):\n\treturn np.log(1 + np.exp(x))\n\n# <b>the end</b>\n"
    )
    (tmp_path / "l.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    report = lossprobe.check("l.py:softplus", dtype="float32", points=5000)
    report.write("report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".diff .removed").text_content() == "-\treturn np.log(1 + np.exp(x))"
    with page.expect_download() as saving:
        page.click("a[download]")
    assert saving.value.path().read_text() == report.results[0].fix
    page.click(".diff")
    copied = page.evaluate("getSelection().toString()")
    subprocess.run(["git", "apply"], input=copied, text=True, check=True)
    assert lossprobe.check("l.py:softplus", dtype="float32", points=5000).passed


def test_users_text_stays_text(page, tmp_path):
    path = tmp_path / "report.html"
    files.write_report(hostile_run(), path)
    page.goto(path.as_uri())
    assert page.requested == [path.as_uri()]
    assert page.locator("script, img").count() == 0
    unfold(page)
    assert '<script>document.title="hit"</script>' in page.inner_text("body")
    assert_fits(page)
