"""Chromium, found on PATH or named by $CHROMIUM."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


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
