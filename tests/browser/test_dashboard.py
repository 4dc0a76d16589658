"""The dashboard in Chromium, beside real campaigns."""

import contextlib
import re
import subprocess

import pytest
from playwright.sync_api import expect

from browsing import assert_fits, assert_readable, unfold
from helpers import command
from stores import ONE_REGION, TWO_REGIONS, campaign, fuzz, give_a_day_of_progress

expect.set_options(timeout=90_000)


@contextlib.contextmanager
def served(store, port=0):
    arguments = command("serve", "--store", store, f"--port={port}")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[1]
            assert address.startswith("http://127.0.0.1:")
            yield address
        finally:
            server.kill()


@pytest.mark.parametrize("on_dask", [False, True])
def test_it_waits_for_a_campaign_follows_it_and_sees_it_killed(page, tmp_path, request, on_dask):
    store = tmp_path / "store"
    where = f"--scheduler={request.getfixturevalue('cluster')[0]}" if on_dask else "--workers=1"
    with served(store) as address:
        page.goto(address)
        assert page.inner_text("h1") == "Waiting for a campaign"
        with campaign("naive", "--dtype=float32", where, "--for=2h", "--store", store):
            expect(page.locator("#state")).to_have_text("running")
            expect(page.locator("#left")).to_contain_text(re.compile("1 h 5[0-9] min"))
            expect(page.locator("#rate")).to_be_visible()
            link = page.locator("a:text-is('nan')").first
            link.focus()
            page.evaluate("getSelection().selectAllChildren(document.querySelector('h2'))")
            page.evaluate("document.querySelector('#notes').open = true")
            expect(page.locator("#points")).not_to_have_text(page.inner_text("#points"))
            expect(link).to_be_focused()
            assert page.evaluate("getSelection().toString()") == "Results"
            assert page.evaluate("document.querySelector('#notes').open")
        expect(page.locator("#state")).to_have_text("stopped")
        assert page.locator("#rate, #left").count() == 0
        link.click()
        assert "cause: " in page.inner_text("body")
        assert_fits(page)
        assert all(each.startswith(address) for each in page.requested)


def test_findings_show_their_severity_and_status(page, tmp_path):
    fuzz(tmp_path, TWO_REGIONS, "--labels=1")
    with served(tmp_path / "s") as address:
        page.goto(address)
        rows = page.locator("#open-findings tbody tr")
        assert page.inner_text("#state") == "finished"
        assert page.locator("#rate, #left").count() == 0
        expect(rows).to_have_text([re.compile(f"broken.*from {at}", re.S) for at in (5, 500)])

        fuzz(tmp_path, ONE_REGION, "--labels=1")
        expect(page.locator("#fixed tbody tr")).to_have_text([re.compile("was broken.*500", re.S)])
        expect(rows).to_have_count(1)
        assert (page.inner_text("#open"), page.locator("#fixed .badge").count()) == ("1", 0)

        fuzz(tmp_path, TWO_REGIONS, "--labels=1")
        expect(rows.locator(".status")).to_have_text(["still present", "came back"])
        fuzz(tmp_path, TWO_REGIONS.replace("nan", "inf"), "--labels=1")
        expect(page.locator("#changed .now")).to_contain_text(["returns an infinity"] * 2)
        assert page.locator("#fixed").count() == 0
        unfold(page)
        assert_fits(page)
        for scheme in ("light", "dark"):
            assert_readable(page, scheme)


def test_options_tell_runs_apart_and_a_typo_makes_them_stale(page, tmp_path):
    fuzz(tmp_path, "stable(x, z)", "--labels=1")
    fuzz(tmp_path, None, "--labels=0,0.5", "--logits=-3:3")
    with served(tmp_path / "s") as address:
        page.goto(f"{address}report")
        assert "--labels 0,0.5 --logits -3:3" in page.inner_text("nav")
        page.goto(address)
        options = page.locator("#coverage code").all_inner_texts()
        assert sorted(options) == ["--labels 0,0.5 --logits -3:3", "--labels 1"]
        assert page.locator("#coverage .badge").all_inner_texts() == ["accurate"] * 2
        fuzz(tmp_path, "stable(x, z", "--labels=1")
        expect(page.locator("#errors")).to_contain_text("SyntaxError")
        expect(page.locator("#coverage .badge")).to_have_text(["stale"] * 2)
        assert page.inner_text("#points") == "0"
        page.goto(f"{address}report")
        assert page.locator(".badge.accurate").count() == 0


def test_a_days_store_shows_and_an_open_tab_outlives_it_and_its_server(page, tmp_path):
    fuzz(tmp_path, ONE_REGION, "--labels=1")
    store = tmp_path / "s"
    give_a_day_of_progress(store)
    with served(store) as address:
        page.goto(address)
        assert {"hours of work", "20", "8e10"} <= set(page.locator("text").all_text_contents())
        assert len(page.content()) < 30_000
        store.rename(tmp_path / "away")
        expect(page.locator("h1")).to_have_text("Waiting for a campaign")
        (tmp_path / "away").rename(store)
        expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("#lost")).to_be_visible()
    with served(store, address.rstrip("/").rpartition(":")[2]):
        expect(page.locator("#lost")).to_be_hidden()
    page.goto("about:blank")
    page.problems[:] = [one for one in page.problems if "ERR_CONNECTION" not in str(one)]
