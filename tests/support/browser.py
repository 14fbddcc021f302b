"""A real, headless browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def browser_page(width=1280):
    """Fails the test if the page raises an error, opens a dialog, or asks another host for anything."""
    executable = next(filter(None, map(shutil.which, NAMES)), None)
    if not executable:
        pytest.skip("Chromium is not on PATH")
    trouble = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=QUIET) as browser,
    ):
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda r: r.url.startswith(("file:", "data:", "http://127.0.0.1")) or trouble.append(r.url),
        )
        yield page
    assert not trouble
