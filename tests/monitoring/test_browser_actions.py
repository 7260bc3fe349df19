"""In Chromium, an action does what its question named, once: through Back, double clicks, other
tabs, a session that has ended and a Redis that hangs."""

import re

from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.routing import Mount, Route

from qworker import App
from qworker.admin import status
from qworker.dashboard import Dashboard
from tests.monitoring.browser import press
from tests.monitoring.web import TOKEN
from tests.support.proxy import Proxy


def pauses(app):
    overview = status.overview(app.store)
    own = {each.name: bool(each.paused_until) for each in overview.queues if each.has_own_pause}
    return overview.paused, own


def test_ticks_stay_with_their_jobs_after_back_and_the_question_names_them(page, fail):
    older = fail(*(KeyError(f"old {n}") for n in range(4)))
    page.goto(f"/failures?token={TOKEN}")
    for each in older[1:]:
        page.get_by_label(f"Select {each.id}").check()
    page.locator(f"tr[data-key='{older[0].id}'] a").click()
    page.wait_for_url(f"**/jobs/{older[0].id}")
    newer = fail(*(KeyError(f"new {n}") for n in range(3)))
    page.go_back()
    expect(page.locator("#results tbody tr")).to_have_count(7)
    expect(page.locator("tbody input:checked")).to_have_count(3)

    page.get_by_label(f"Select {older[1].id}").press("Enter")
    press(page, "Forget selected")
    expect(page.get_by_role("heading")).to_have_text("Forget 3 failed jobs?")
    named = re.findall("[0-9a-f]{20}", page.locator(".named").inner_text())
    assert sorted(named) == sorted(each.id for each in older[1:])
    press(page, "Yes, forget")
    expect(page.get_by_role("status")).to_have_text("Forgot 3 jobs.")
    assert [each.status() for each in older] == ["failed", *["unknown"] * 3]
    assert {each.status() for each in newer} == {"failed"}

    # The question is a plain page, so it is asked anew and nothing is sent again.
    page.go_back()
    expect(page.get_by_role("status")).to_have_text("There are no such jobs now.")


def test_signing_in_after_a_stale_session_does_nothing_else(app, page):
    app.job(lambda: None, name="job").using(queue="mail").dispatch()
    page.goto(f"/?token={TOKEN}")
    other = page.context.new_page()
    other.goto("/")
    press(other, "Sign out")
    expect(other.get_by_role("heading")).to_have_text("Sign in")

    press(page, "Pause mail")
    expect(page.get_by_role("alert")).to_have_text("You were signed out, so nothing was done.")
    for tab in (other, page):
        tab.get_by_label("Token").fill(TOKEN)
        press(tab, "Sign in")
        expect(tab.get_by_role("heading", name="Queues")).to_be_visible()
    assert pauses(app) == (False, {})


def test_clear_and_move_cover_what_was_asked_about(app, page):
    job = app.job(lambda n: None, name="job")
    asked = app.dispatch_many(job.call(n) for n in range(6))
    page.goto(f"/?token={TOKEN}")
    press(page, "Clear default")
    expect(page.get_by_role("heading")).to_have_text("Cancel 6 waiting jobs of default?")
    app.dispatch_many(job.call(n) for n in range(500))
    press(page, "Yes, cancel")
    expect(page.get_by_role("status")).to_have_text("Cancelled 6 jobs.")
    assert ({each.status() for each in asked}, app.size()) == ({"cancelled"}, 500)

    page.goto("/jobs")
    page.get_by_role("searchbox").fill("n=7")
    press(page, "Move to another queue")
    expect(page.get_by_role("alert")).to_have_text("choose the queue that the jobs are to leave")
    page.get_by_role("combobox").select_option("default")
    press(page, "Move to another queue")
    page.get_by_label("To the queue").fill("slow")
    press(page, "Count them")
    expect(page.get_by_role("heading")).to_have_text("Move 1 waiting job from default to slow?")
    job.dispatch(7)
    press(page, "Yes, move")
    expect(page.get_by_role("status")).to_have_text("Moved 1 job.")
    assert (app.size("slow"), app.size("default")) == (1, 500)


def test_an_answer_that_is_sent_twice_happens_once_and_says_what_it_did(app, queue, page, fail):
    fail(KeyError("a"), KeyError("b"))
    page.goto(f"/failures?token={TOKEN}")
    press(page, "Retry all that match")
    with page.expect_request("**/actions/retry") as sent:
        page.get_by_role("button", name="Yes, retry").dblclick()
    expect(page.get_by_role("status")).to_contain_text("Retried 2 jobs.")

    # As when the first answer never reached the browser. By now both have failed again.
    assert queue.drain(raise_errors=False) == 2
    send = "body => fetch('/actions/retry', {method: 'POST', body}).then((r) => r.text())"
    assert "is not done again. Retried 2 jobs." in page.evaluate(send, sent.value.post_data)
    assert app.size() == 0


def test_the_second_click_of_a_double_click_does_nothing_on_the_next_page(app, page):
    job = app.job(lambda: None, name="job")
    app.put_schedule("digest", job.call(), cron="0 3 1 1 *")
    page.goto(f"/schedules?token={TOKEN}")
    press(page, "Run now digest")
    expect(page.get_by_role("status")).to_contain_text("Queued job")
    page.get_by_role("button", name="Run now digest").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Pause digest")
    expect(page.get_by_role("status")).to_have_text("Paused digest.")
    assert app.size() == 1


def test_two_tabs_with_one_question_each_tell_the_truth(page, fail):
    fail(KeyError("a"), KeyError("b"))
    tabs = page, page.context.new_page()
    for tab in tabs:
        tab.goto(f"/failures?token={TOKEN}")
        press(tab, "Forget all that match")
        expect(tab.get_by_role("heading")).to_have_text("Forget 2 failed jobs?")
    [later] = fail(KeyError("c"))
    press(tabs[0], "Yes, forget")
    expect(tabs[0].get_by_role("status")).to_have_text("Forgot 2 jobs.")
    press(tabs[1], "Yes, forget")
    expect(tabs[1].get_by_role("alert")).to_contain_text("Forgot 0 jobs. 2 of the 2 had left")
    assert later.status() == "failed"


def test_while_redis_hangs_an_outcome_is_unknown_or_nothing_happens(server, app, browse):
    app.job(lambda: None, name="job").dispatch()
    with Proxy(server.port) as proxy:
        behind = App(app.name, url=f"{proxy.url}?socket_timeout=1")
        behind.store.patience = 0
        page = browse(Dashboard(behind, authorize=lambda request: True))
        page.goto("/")
        proxy.is_open.clear()
        press(page, "Pause default")
        expect(page.locator("#notice")).to_contain_text("This request did nothing")
        proxy.is_open.set()
        page.goto("/ask/clear?queue=default")
        assert pauses(app) == (False, {})

        def hang_at_the_action(request):
            if behind.store.client.scripts["clear"].sha in request or b"is_spared" in request:
                proxy.is_open.clear()
                proxy.is_open.wait()

        proxy.drops_request = hang_at_the_action
        press(page, "Yes, cancel")
        expect(page.locator("#notice")).to_contain_text("It is not known whether that was done")
        proxy.is_open.set()


def test_a_pause_of_one_queue_has_its_own_length_and_outlasts_that_of_all(app, page):
    for name in ("mail", "reports"):
        app.job(lambda: None, name=name).using(queue=name).dispatch()
    page.goto(f"/?token={TOKEN}")
    press(page, "Pause mail")
    expect(page.get_by_role("status")).to_have_text("Paused mail until resumed.")
    page.get_by_label("Length of a pause").select_option("10m")
    press(page, "Pause reports")
    expect(page.get_by_role("status")).to_have_text("Paused reports for 10m.")
    press(page, "Pause all")
    press(page, "Resume mail")
    expect(page.get_by_role("alert")).to_have_class("banner failed")
    press(page, "Pause mail")
    expect(page.get_by_role("status")).to_have_text("Paused mail until resumed.")
    press(page, "Resume all")
    expect(page.get_by_role("status")).to_contain_text("Still paused by name: mail, reports.")
    assert pauses(app) == (False, {"mail": False, "reports": True})


def test_a_filter_keeps_its_meaning_and_counts_before_it_is_sent(app, queue, page):
    handles = [app.job(lambda: 1 / 0, name=name).dispatch() for name in ("sync", "crm.sync")]
    queue.drain(raise_errors=False)
    page.goto(f"/failures?token={TOKEN}")
    page.get_by_label("Since").fill("yesterday")
    page.get_by_label("Job", exact=True).fill("sync")
    press(page, "Forget all that match")
    expect(page.get_by_role("alert")).to_contain_text("'yesterday' is not a duration")
    expect(page.get_by_role("textbox", name="Since")).to_have_value("yesterday")

    page.get_by_role("textbox", name="Since").fill("1d")
    press(page, "Forget all that match")
    expect(page.get_by_role("heading")).to_have_text("Forget 1 failed job?")
    press(page, "Yes, forget")
    expect(page.locator("#tally b")).to_have_text("0 jobs")
    press(page, "Forget all that match")
    expect(page.get_by_role("status")).to_have_text("There are no such jobs now.")
    assert [each.status() for each in handles] == ["unknown", "failed"]


def test_mounted_a_refusal_has_a_way_back_and_an_ended_session_leads_to_the_login(app, browse):
    session = {"role": "support"}

    def authorize(request):
        if not session:
            return RedirectResponse("/login")
        return request.method == "GET"

    app.job(lambda: None, name="job").using(delay=600).dispatch()
    login = Route("/login", lambda request: PlainTextResponse("Who are you?"))
    page = browse(Starlette(routes=[login, Mount("/ops", Dashboard(app, authorize=authorize))]))
    page.goto("/ops/jobs?state=delayed")
    page.get_by_role("button", name="Make due").click()
    expect(page.locator("#reason")).to_contain_text("not allowed to make changes")
    page.get_by_role("link", name="Go back").click()
    page.wait_for_url("**/ops/jobs?state=delayed")

    session.clear()
    page.get_by_role("button", name="Make due").click()
    expect(page.locator("body")).to_have_text("Who are you?")
    assert status.overview(app.store).queues[0].delayed == 1


def test_an_argument_that_does_not_fit_is_told_beside_its_field(app, queue, page):
    @app.job
    def invert(n: int, note: str = ""):
        return 1 / n

    handle = invert.dispatch(0)
    queue.drain(raise_errors=False)
    page.goto(f"/jobs/{handle.id}?token={TOKEN}")
    page.get_by_label("n", exact=True).fill("four")
    press(page, "Retry with these")
    field = page.locator("[aria-invalid]")
    expect(field).to_have_value("four")
    expect(field).to_have_accessible_description(re.compile("argument 'n' does not fit"))
    assert handle.status() == "failed"

    field.fill("4")
    press(page, "Retry with these")
    expect(page.get_by_role("status")).to_have_text("Retried 1 job.")
    page.go_back()
    expect(page.locator(".heading .badge")).to_have_text("ready")
    queue.drain()
    assert handle.result() == 0.25
