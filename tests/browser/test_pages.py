"""The HTML report and the dashboard in Chromium, found on PATH or named by $CHROMIUM."""

import os
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

import lossprobe
from helpers import command, hostile_run, wait_for
from lossprobe.catalog.candidates import BUILT_INS
from lossprobe.config import files


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        path = (
            os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
        )
        page = playwright.chromium.launch(executable_path=path).new_page()
        page.problems, page.requested = [], []
        page.on("console", lambda message: page.problems.append(message.text))
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("request", lambda request: page.requested.append(request.url))
        yield page
        assert page.problems == []


def assert_fits(page):
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_ten_candidates_in_four_dtypes(page, tmp_path):
    path = tmp_path / "report.html"
    lossprobe.compare(*list(BUILT_INS["bce-logits"])[:10]).write(path)
    assert path.stat().st_size < 3_000_000
    page.goto(path.as_uri())
    assert page.requested == [path.as_uri()]
    assert page.locator("section.result").count() == 40
    assert page.locator("section.result figure").count() == 120
    assert_fits(page)


def test_users_text_stays_text(page, tmp_path):
    path = tmp_path / "report.html"
    files.write_report(hostile_run(), path)
    page.goto(path.as_uri())
    assert page.requested == [path.as_uri()]
    assert page.locator("script, img").count() == 0
    assert '<script>document.title="hit"</script>' in page.inner_text("body")
    assert_fits(page)


def test_the_dashboard_follows_a_running_campaign(page, tmp_path):
    fuzz = command("fuzz", "naive", "--dtype=float32", "--workers=1", "--store", tmp_path)
    with subprocess.Popen(fuzz, stdout=subprocess.DEVNULL) as campaign:
        try:
            wait_for(
                lambda: (
                    b"broken"
                    in subprocess.run(
                        command("report", tmp_path), capture_output=True, check=False
                    ).stdout
                )
            )
            with subprocess.Popen(
                command("serve", "--store", tmp_path, "--port=0"), stdout=subprocess.PIPE, text=True
            ) as server:
                try:
                    address = server.stdout.readline().split()[1]
                    assert address.startswith("http://127.0.0.1:")
                    page.goto(address)
                    first = page.inner_text("#points")
                    page.locator("#points", has_not_text=first).wait_for()  # it refreshes itself
                    page.click("a:text-is('nan')")
                    assert "cause: " in page.inner_text("body")
                    assert_fits(page)
                    assert all(each.startswith(address) for each in page.requested)
                finally:
                    server.kill()
        finally:
            campaign.kill()
