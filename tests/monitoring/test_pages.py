import html
import re

from qworker import App, RateLimit, WithoutOverlapping, current_job
from qworker.admin import failed, limits, status
from qworker.admin.filters import Filter
from qworker.dashboard import Dashboard
from tests.monitoring.web import PAGES, notice_of, text_of
from tests.support import wait_until


def ids_on_every_page(web, path):
    pages = []
    while path:
        text = web.read(path).text
        pages.append(re.findall(r'<tr data-key="([0-9a-f]{20})"', text))
        following = re.search(r'rel="next" href="(.*?)"', text)
        path = following and html.unescape(following[1])
    return pages


def test_an_unused_app_has_every_page(web):
    for path in PAGES:
        web.read(path)
    assert "No queue has been used yet" in text_of(web.read("/"))


def test_paging_and_search_go_through_every_queue(app, web):
    @app.job
    def greet(name: str): ...

    ids = [
        greet.using(queue=queue).dispatch(f"{queue}-Person-{n}").id
        for queue, size in {"a": 50, "b": 20, "c": 45}.items()
        for n in range(size)
    ]
    assert ids_on_every_page(web, "/jobs") == [ids[:50], ids[50:100], ids[100:]]
    assert ids_on_every_page(web, "/jobs?queue=b") == [ids[50:70]]
    [found] = ids_on_every_page(web, "/jobs?search=person-19")
    assert sorted(found) == sorted([ids[19], ids[69], ids[89]])
    assert ids_on_every_page(web, "/jobs?state=delayed") == [[]]
    assert web.read("/jobs", state="delayed", search=ids[3]).url.path == f"/jobs/{ids[3]}"


def test_a_job_page_says_whose_turn_or_which_job_it_waits_for(app, queue, web):
    @app.job(fair="{key}", ordered="{key}", limits=[RateLimit("llm", 10, per=60, cost=4)])
    def job(key: str): ...

    def page(handle):
        return text_of(web.read(f"/jobs/{handle.id}"))

    head, follower = (
        job.dispatch("<b>a</b>"),
        job.using(priority=3, expires=60).dispatch("<b>a</b>"),
    )
    assert "it is the turn of '<b>a</b>'" in page(job.dispatch("b"))
    assert f"job {head.id} , which is first on the ordered key '<b>a</b>'" in page(follower)
    assert "Priority 3 Fair key <b>a</b> (weight 1) Ordered key" in page(follower)
    limits.override(app.store, "llm", "all", 0)
    queue.drain()
    assert "the rate limit 'llm', for 4 units, held by `qworker limit`" in page(head)


def test_failures_are_grouped_paged_and_filtered(web, fail):
    handles = fail(*(KeyError(f"key {n}") for n in range(55)), ValueError("bad row"))
    assert re.search(r"KeyError.* 55 .*ValueError: bad row", text_of(web.read("/failures")))
    first, second = ids_on_every_page(web, "/failures")
    assert len(first) == 50 and sorted(first + second) == sorted(each.id for each in handles)
    for query in ("type=ValueError", "error=BAD+row", "job=broken&since=1h&error=row"):
        assert ids_on_every_page(web, f"/failures?{query}") == [[handles[-1].id]]
    assert web.read("/failures", search=handles[0].id).url.path == f"/jobs/{handles[0].id}"


def test_a_job_shows_its_attempts_and_traceback(app, queue, web):
    @app.job(tries=2, backoff=0)
    def divide(by: int):
        return 1 / by

    handle = divide.dispatch(0)
    queue.drain(raise_errors=False)
    text = text_of(web.read(f"/jobs/{handle.id}"))
    assert "return 1 / by" in text and '"by": 0' in text
    assert re.search(r"1 retried .*ZeroDivisionError.* 2 failed .*ZeroDivisionError", text)


def test_a_job_shows_what_it_waits_for(app, queue, web):
    @app.job(limits=[WithoutOverlapping("account:7")])
    def locked(): ...

    @app.job(limits=[RateLimit("api", 1, per=3600)])
    def limited(): ...

    with app.lock("account:7"):
        first, _, second = locked.dispatch(), limited.dispatch(), limited.dispatch()
        queue.drain()
        assert "the lock 'account:7', held by" in text_of(web.read(f"/jobs/{first.id}"))
        assert "the rate limit 'api', which opens in" in text_of(web.read(f"/jobs/{second.id}"))
        assert "rate limit 'api', which opens in" in text_of(web.read("/jobs", state="blocked"))
        assert re.search(r"account:7 held by .* 1 Release", text_of(web.read("/locks")))
        web.press("pause", queue="default")
        assert "the end of the pause of default" in text_of(web.read(f"/jobs/{first.id}"))


def test_schedules_and_history_are_listed(app, queue, web):
    @app.job(name="digest")
    def digest(): ...

    app.schedule(digest.call(), cron="0 3 * * *", timezone="Asia/Jakarta")
    app.dispatch_many([digest.call()] * 7)
    queue.drain()
    assert "0 3 * * * Asia/Jakarta default never in " in text_of(web.read("/schedules"))
    assert "digest 7 0 0 0" in text_of(web.read("/history", span="week"))
    assert "Nothing ran" in text_of(web.read("/history", job="other"))


def test_users_text_stays_text(app, queue, web, fail):
    markup = '"><img src=x>{{ 7*7 }}\u202e'

    @app.job(tags=[markup.replace("{", "{{").replace("}", "}}")])
    def echo(text: str):
        current_job().progress(1, 2, text)
        return text

    done = echo.dispatch(markup)
    [broken] = fail(ValueError(markup))
    batch = app.batch([echo.call(markup)], name=markup).dispatch()
    responses = [web.read(f"/jobs/{each.id}") for each in (done, broken)]
    responses += [web.read(path) for path in ("/", "/jobs", "/failures", "/batches")]
    responses += [web.read(f"/batches/{batch.id}"), web.read("/jobs", search=markup)]
    responses += [web.read("/history", job=markup), web.get("/jobs", params={"state": markup})]
    responses += [web.press("forget", scope="matching", error="<img src=x>")]
    for response in responses:
        assert "&lt;img src=x&gt;" in response.text, response.url
        assert "<img src=x>" not in response.text and "\u202e" not in response.text


def test_a_bad_value_is_a_400_that_names_it(web):
    for path in (
        *("/jobs?state=asleep", "/jobs?after=-1", "/workers?offset=²", "/jobs?queue=a+b"),
        *("/batches?offset=" + "9" * 30, "/history?span=year", "/locks?kind=x"),
        *("/failures?after=xyz", "/failures?since=soon", "/failures?since=0"),
    ):
        response = web.get(path)
        assert response.status_code == 400, path
        name = re.search(r"\?(\w+)", path)[1]
        assert f"{name}: " in text_of(response) or f'id="problem-{name}"' in response.text
    for action, fields in [
        ("pause", {"for": "0", "queue": "*"}),
        ("clear", {}),
        ("forget", {"scope": "x"}),
    ]:
        assert web.press(action, **fields).status_code == 400
    assert web.press("promote", id="a" * 100_000).status_code == 413
    for path in ("/jobs/none", "/jobs/%00%ff", "/batches/none", "/nowhere"):
        assert web.get(path).status_code == 404
    for path in ("/jobs", "/jobs?state=succeeded", "/jobs?state=running", "/batches", "/workers"):
        web.read(path + ("&" if "?" in path else "?") + "offset=" + "9" * 13)
    web.read("/failures?after=5,,00&error=%00%ff&tag=%1f&job=%25")


def test_an_unreachable_redis_is_a_503_without_its_password(own_server, serve):
    own_server.client.config_set("requirepass", "sesame")
    app = App("shop", url=own_server.url.replace("//", "//:sesame@"))
    app.store.patience = 0
    web = serve(Dashboard(app, authorize=lambda request: True))
    web.read("/")
    own_server.kill()
    for response in [*map(web.get, PAGES), web.press("pause", queue="*"), web.press("restart")]:
        assert response.status_code == 503
        assert "cannot reach Redis" in response.text and "sesame" not in response.text


def test_pause_and_resume(app, web):
    assert "Paused mail for 10m." in text_of(web.press("pause", queue="mail", **{"for": "10m"}))
    assert status.overview(app.store).queues[0].paused_until
    assert "Paused mail" not in text_of(web.read("/"))
    web.press("pause", queue="*")
    assert "mail stays paused" in text_of(web.press("resume", queue="mail"))
    web.press("resume", queue="*")
    assert not status.overview(app.store).queues[0].paused


def test_cancel_and_clear_ask_first(app, web):
    @app.job
    def idle(): ...

    one, *others = app.dispatch_many([idle.call()] * 3)
    question = web.press("cancel", id=one.id)
    assert one.status() == "ready"
    web.agree(question)
    assert one.status() == "cancelled"
    question = web.press("clear", queue="default")
    assert "Cancel 2 waiting jobs of default?" in text_of(question)
    assert app.size() == 2
    web.agree(question)
    assert [each.status() for each in others] == ["cancelled"] * 2


def test_forgetting_covers_only_what_the_question_counted(web, fail):
    before = fail(KeyError("a"), KeyError("b"), ValueError("c"))
    question = web.press("forget", scope="matching", job="broken", type="KeyError")
    assert re.search(r"Forget 2 failed jobs\?.* Type KeyError", text_of(question))
    assert {each.status() for each in before} == {"failed"}
    [later] = fail(KeyError("d"))
    assert "Forgot 2 jobs." in text_of(web.agree(question))
    assert [each.status() == "failed" for each in [*before, later]] == [False, False, True, True]


def test_an_empty_selection_is_not_everything(app, web, fail):
    fail(KeyError("a"))
    assert "No job was selected" in text_of(web.press("forget"))
    web.submit("/actions/forget", {"scope": "matching"})
    web.press("retry")
    assert len(failed.search(app.store, Filter()).ids()) == 1


def test_retrying_a_selection_and_a_group(app, web, fail):
    first, second, third = fail(KeyError("a"), KeyError("b"), ValueError("c"))
    [gone] = fail(KeyError("d"))
    question = web.press("retry", **{f"id:{each.id}": "on" for each in (first, gone)})
    failed.forget(app.store, [[gone.id]])
    notice = "Retried 1 job. 1 job had left the failed list, or failed again since."
    assert notice_of(web.agree(question)) == ("paused", notice)
    question = web.press("retry", scope="matching", type="KeyError")
    assert second.status() == "failed"
    web.agree(question)
    assert [each.status() for each in (first, second, third)] == ["ready", "ready", "failed"]


def test_a_batch_is_retried_and_cancelled(app, queue, web):
    @app.job
    def invert(n: int):
        return 1 / n

    batch = app.batch([invert.call(n) for n in range(3)], name="Inverses").dispatch()
    queue.drain(raise_errors=False)
    assert "Inverses failed" in text_of(web.read(f"/batches/{batch.id}"))
    web.agree(web.press("retry", scope="matching", batch=batch.id))
    question = web.press("cancel-batch", id=batch.id)
    assert batch.status() == "running"
    web.agree(question)
    assert batch.status() == "cancelled"


def test_a_worker_is_shown_and_restarted(project, serve):
    jobs = project.define("""
        @app.job
        def slow():
            current_job().progress(3, 8, "rows")
            note("began")
            until("go")
    """)
    web = serve(Dashboard(jobs.app, authorize=lambda request: True))
    handle, worker = jobs.slow.dispatch(), project.work()
    project.wait_for("began")
    assert "3 of 8 · rows" in text_of(web.read("/jobs", state="running", search="SLOW"))
    assert "No job is running" in text_of(web.read("/jobs", state="running", queue="other"))
    wait_until(lambda: handle.id in text_of(web.read("/workers")))
    assert f":{worker.pid} working" in text_of(web.read("/workers"))
    assert "Asked 1 worker to restart." in text_of(web.agree(web.press("restart")))
    assert "old code" in text_of(web.read("/workers"))
    project.flag("go")
    assert worker.wait() == 0
    assert handle.status() == "succeeded"
