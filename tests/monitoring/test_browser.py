"""The dashboard in Chromium: the keyboard, a phone, live updates and long searches."""

from playwright.sync_api import expect

from qworker import App
from qworker.dashboard import job_lists
from tests.monitoring.web import PAGES, TOKEN

# Each target's size, with the part that reaches beyond a link.
SMALL_TARGETS = """() => [...document.querySelectorAll("a:not(.skip), button, select, input")]
  .filter((each) => each.checkVisibility() && !each.matches(".tile a"))
  .map((each) => each.type === "checkbox" ? each.closest("label") : each)
  .filter((each) => {
    const beyond = parseFloat(getComputedStyle(each, "::after").height) || 0;
    return Math.max(each.getBoundingClientRect().height, beyond) < 40;
  })
  .map((each) => each.outerHTML)"""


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
        assert page.evaluate(SMALL_TARGETS) == [], path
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
    page.mouse.move(0, 0)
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
        page.set_viewport_size({"width": 1000, "height": 300})
        rows.last.scroll_into_view_if_needed()
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    fail_and_update(6)
    expect(page.locator("#trouble")).to_be_hidden()


def test_rows_hold_still_under_the_pointer(page, fail):
    [first] = fail(KeyError("old"))
    page.clock.install()
    page.goto(f"/failures?token={TOKEN}")
    row = page.locator(f"tr[data-key='{first.id}']")
    row.hover()
    place = row.bounding_box()

    # These would add a row above it, and a group above its table.
    fail(ValueError("new"))
    page.clock.fast_forward(15_000)
    expect(page.locator("#live")).to_have_text("Rows held")
    expect(page.locator("#pages .count")).to_have_text("2")
    assert row.bounding_box() == place

    page.mouse.move(0, 0)
    page.clock.fast_forward(15_000)
    expect(page.locator("#results tbody tr")).to_have_count(2)


def test_a_long_search_shows_its_progress_and_ends_with_every_match(app, page, monkeypatch):
    job = app.job(lambda n, name: None, name="greet")
    app.dispatch_many(job.call(n, "Özil" if n % 100 == 0 else "Ada") for n in range(3000))
    monkeypatch.setattr(job_lists, "SLICE", 0)
    page.goto(f"/?token={TOKEN}")
    waiting = []
    page.route("**/jobs?*go=*", lambda route: waiting.append(route), times=1)

    page.goto("/jobs?search=%C3%B6zil", wait_until="commit")
    expect(page.locator("#tally")).to_contain_text("of about 3,000 jobs")
    expect(page.get_by_role("progressbar")).to_be_visible()
    while not waiting:
        page.wait_for_timeout(10)
    waiting[0].continue_()

    expect(page.locator("#tally b")).to_have_text("30 jobs")
    expect(page.locator("#results tbody tr")).to_have_count(30)
    expect(page.get_by_role("link", name="Next page")).to_have_count(0)
    assert page.locator("#results [name=back]").last.input_value() == "/jobs?search=%C3%B6zil"


def test_a_long_queue_name_leaves_room_for_the_other_columns(app, page):
    app.job(lambda: None, name="job").using(queue="q" * 200).dispatch()
    for path in (f"/?token={TOKEN}", "/jobs"):
        page.goto(path)
        assert page.locator("tbody tr").first.bounding_box()["height"] < 80
        assert page.locator(".scroll").first.evaluate("e => e.scrollWidth <= e.clientWidth")
