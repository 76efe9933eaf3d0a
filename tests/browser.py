"""Open a page in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest

_running = []


@contextmanager
def chromium():
    """Yield a browser, which every page that is opened meanwhile shares."""
    if _running:
        yield _running[0]
        return
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        _running.append(playwright.chromium.launch(executable_path=program))
        try:
            yield _running[0]
        finally:
            _running.pop().close()


@contextmanager
def opened(path, width=1200):
    """Yield the playwright page. Fail on any console error, dialog, network request or undrawn chart."""
    problems = []
    with chromium() as browser, browser.new_page(viewport={"width": width, "height": 900}) as page:
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        assert page.locator(".chart").count() == page.locator(".chart:has(.main-svg)").count(), problems
        yield page
    assert problems == []
