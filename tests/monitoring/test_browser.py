"""The dashboard in Chromium. Each test does several things, because a launch is costly."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from qworker import App
from qworker.dashboard import Dashboard
from qworker.dashboard.login import TokenLogin
from tests.monitoring.web import PAGES, TOKEN, served

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
expect.set_options(timeout=25_000)


@pytest.fixture
def page(app, queue):
    """Fails the test on a script error, a breach of the policy, or a request to elsewhere."""
    dashboard, complaints, requests = Dashboard(app, authorize=TokenLogin(TOKEN)), [], []
    with served(dashboard) as web, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(base_url=web.origin)
        page.on("pageerror", complaints.append)
        page.on("console", lambda m: "Security Policy" in m.text and complaints.append(m.text))
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert complaints == []
    assert all(url.startswith(web.origin) for url in requests)


def test_the_keyboard_is_enough_and_a_phone_is_wide_enough(page, fail):
    kept, forgotten = fail(KeyError("a" * 400), ValueError("<script>alert(1)</script>"))
    page.goto("/failures")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type(TOKEN + "\n")
    page.wait_for_selector("#live:visible")
    page.keyboard.press("/")
    page.keyboard.type("script\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.wait_for_selector("#live:visible")
    page.get_by_label("Select this page").press("Space")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="Go back")).to_be_focused()
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text("Forgot 1 job.")
    assert (kept.status(), forgotten.status() != "failed") == ("failed", True)

    page.set_viewport_size({"width": 360, "height": 700})
    for path in [*PAGES[:4], "/jobs", f"/jobs/{kept.id}"]:
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    for scheme, is_dark in {"light": False, "dark": True}.items():
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(colour[4:].split(",")[0]) < 128) == is_dark


def test_live_updates_keep_what_the_user_is_doing(page, own_server, app, fail):
    def fail_and_update(total):
        fail(ValueError("new"))
        page.clock.fast_forward(15_000)
        expect(page.locator("#pages .count")).to_have_text(str(total))

    [first] = fail(KeyError("old"))
    page.clock.install()
    page.goto(f"/failures?token={TOKEN}")
    rows, search = page.locator("[data-key=selection] tbody tr"), page.get_by_role("searchbox")

    search.fill("half typed")
    fail_and_update(2)
    expect(rows).to_have_count(2)
    expect(search).to_be_focused()
    expect(search).to_have_value("half typed")

    box = page.get_by_label(f"Select {first.id}")
    box.check()
    fail_and_update(3)
    expect(box).to_be_checked()
    assert rows.count() == 2
    box.uncheck()
    fail_and_update(4)
    expect(rows).to_have_count(4)
    expect(box).to_be_focused()

    page.locator(".clamp").last.select_text()
    fail_and_update(5)
    assert page.evaluate("getSelection().toString()").strip() == "KeyError: 'old'"

    app.store.patience = 0
    own_server.kill()
    with app.store.using(App(app.name, url=own_server.url).store.client):
        page.clock.fast_forward(15_000)
        expect(page.get_by_role("alert")).to_contain_text("Not up to date: cannot reach Redis")
    fail_and_update(6)
    expect(page.locator("#trouble")).to_be_hidden()
