"""Open a page in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def opened(path, width=1200):
    """Yield the playwright page. Fail on any console error, dialog, network request or undrawn chart."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        assert page.locator(".chart").count() == page.locator(".chart:has(.main-svg)").count(), problems
        yield page
        browser.close()
    assert problems == []
