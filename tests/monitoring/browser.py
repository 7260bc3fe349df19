"""Fixtures for the tests that drive Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from qworker.dashboard import Dashboard
from qworker.dashboard.login import TokenLogin
from tests.monitoring.web import TOKEN

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
expect.set_options(timeout=25_000)


# Not for the session: while it runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def chromium():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def browse(chromium, serve):
    """Opens a tab on an ASGI app. Fails the test on a script error, a breach of the policy, or a
    request to elsewhere."""
    contexts, complaints = [], []

    def open_tab(asgi):
        origin = serve(asgi).origin
        context = chromium.new_context(base_url=origin)
        contexts.append(context)
        context.on("weberror", lambda error: complaints.append(error.error))
        context.on("console", lambda m: "Security Policy" in m.text and complaints.append(m.text))
        context.on("request", lambda r: r.url.startswith(origin) or complaints.append(r.url))
        return context.new_page()

    yield open_tab
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def page(app, queue, browse):
    """A tab on the dashboard of a sandboxed app, not yet signed in."""
    return browse(Dashboard(app, authorize=TokenLogin(TOKEN)))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
