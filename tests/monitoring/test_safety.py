import re
import signal
import stat
import sys
from pathlib import Path

import psutil
import pytest
from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import Mount

from qworker.admin import status
from qworker.dashboard import Dashboard
from qworker.dashboard.login import TokenLogin
from qworker.errors import ConfigError
from tests.monitoring.terminal import Terminal
from tests.monitoring.web import PAGES, TOKEN, Visitor, stamp, text_of
from tests.support.project import QWORKER


@pytest.fixture
def locked(app, serve):
    return serve(Dashboard(app, authorize=TokenLogin(TOKEN), allowed_hosts=["Ops.example"]))


def is_paused(app):
    return status.overview(app.store).paused


def test_nothing_is_shown_or_done_without_the_token(app, locked):
    for path in [*PAGES, "/jobs/1", "/nowhere"]:
        assert locked.get(path).status_code == 401
    for wrong in ("", TOKEN[:-1], TOKEN + "x", "é"):
        assert locked.get("/", params={"token": wrong}).status_code == 401
        assert locked.submit("/login", {"token": wrong}).status_code == 401
        header = f"Bearer {wrong}".strip().encode()
        assert locked.get("/metrics", headers={"Authorization": header}).status_code == 401
    assert locked.press("pause", queue="*").status_code == 401
    assert not is_paused(app)
    assert not locked.cookies


def test_the_first_visit_trades_the_token_for_a_cookie(locked):
    response = locked.get("/jobs", params={"state": "delayed", "token": TOKEN})
    assert response.headers["location"] == "/jobs?state=delayed"
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
    assert TOKEN not in locked.read("/").text
    [name] = locked.cookies
    assert locked.get("/", headers={"Cookie": f"{name}=guess"}).status_code == 401


def test_a_scraper_sends_the_token_as_a_bearer(locked):
    response = locked.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
    assert response.headers["content-type"].startswith("text/plain")
    assert "qworker_workers{" in response.text


def test_it_answers_only_to_its_own_names(locked):
    locked.read("/", token=TOKEN)
    names = {"localhost:9": 200, "[::1]:9": 200, "ops.example": 200, "[": 400}
    names |= {"other.example": 400, "localhost.other.example": 400, "127.0.0.1.example": 400}
    assert {n: locked.get("/locks", headers={"Host": n}).status_code for n in names} == names


def test_only_a_post_from_its_own_pages_changes_anything(app, web):
    form = stamp() | {"queue": "*"}
    assert web.get("/actions/pause").status_code == 405
    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": web.origin, "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert web.post("/actions/pause", data=form, headers=headers).status_code == 403
    assert not is_paused(app)
    web.post("/actions/pause", data=form, headers={"Sec-Fetch-Site": "same-origin"})
    assert is_paused(app)


def test_a_redirect_stays_on_the_site(locked):
    def stays(response):
        return re.fullmatch(r"/(?![/\\])\S*", response.headers["location"])

    assert stays(locked.get(f"{locked.origin}//other.example/?token={TOKEN}"))
    for back in (
        "//other.example",
        "/\\other.example",
        "/\t/other.example",
        "http://other.example",
    ):
        headers, form = {"Origin": locked.origin}, stamp() | {"back": back, "queue": "*"}
        assert stays(locked.post("/actions/resume", data=form, headers=headers))
        assert stays(locked.post("/login", data=form, headers=headers))


def test_every_response_forbids_foreign_code_and_frames(locked):
    for path in ("/", f"/?token={TOKEN}", "/", "/static/live.js", "/nowhere"):
        policy = locked.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
    assert locked.get("/").headers["cache-control"] == "no-store"


def test_mounting_demands_a_callback(app):
    with pytest.raises(TypeError, match="authorize"):
        Dashboard(app)
    with pytest.raises(ConfigError, match="authorize"):
        Dashboard(app, authorize=True)


@pytest.mark.parametrize("is_async", [False, True])
def test_only_true_from_the_callback_lets_a_request_in(app, serve, is_async):
    verdicts = {"yes": True, "no": False, "truthy": "Forbidden", "away": RedirectResponse("/login")}

    def authorize(request):
        return verdicts.get(request.headers["who"])

    async def authorize_later(request):
        return authorize(request)

    web = serve(Dashboard(app, authorize=authorize_later if is_async else authorize))
    codes = [web.get("/locks", headers={"Who": who}).status_code for who in [*verdicts, "none"]]
    assert codes == [200, 403, 403, 307, 403]


def test_it_works_under_a_prefix(app, fail, serve):
    fail(KeyError("a"))
    dashboard = Dashboard(app, authorize=lambda request: True)
    web = serve(Starlette(routes=[Mount("/ops/{tenant}/queue", dashboard)]))
    prefix = "/ops/a%20b/queue"
    pages = "".join(web.read(prefix + path).text for path in ("", "/failures", "/history"))
    for link in set(re.findall(r'(?:href|src|action)="([^#].*?)"', pages)):
        assert link.startswith(prefix + "/")
        if "/actions/" not in link and "/ask/" not in link:
            web.read(link.replace("&amp;", "&"))
    done = web.submit(prefix + "/actions/pause", stamp() | {"back": "/workers", "queue": "*"})
    assert done.url.raw_path.decode() == prefix + "/workers"
    assert "Paused every queue until resumed." in text_of(done)


def test_the_command_keeps_a_generated_token_out_of_its_log(project):
    project.write("")
    process = project.start(QWORKER, "dashboard", "--port", 0).wait_for_output("\n")
    file = Path(process.output.split()[-1])
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    url, token = file.read_text().strip().split("/?token=")
    sockets = psutil.Process(process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    with Visitor(url) as web:
        assert web.get("/").status_code == 401
        assert web.get("/", headers={"Host": "other.example"}).status_code == 400
        assert "has no schedules" in text_of(web.read("/schedules", token=token))
    refused = project.run("dashboard", "--port", url.rpartition(":")[2], code=1)
    assert "choose another --host or --port" in refused.stderr
    process.stop()
    assert token not in process.output
    assert not file.exists()


def test_a_terminal_gets_the_link(project):
    with Terminal(project, "dashboard", "--name", project.name, "--port", "0") as terminal:
        terminal.wait_for("\n")
        url, token = terminal.output.split()[-1].split("/?token=")
        with Visitor(url) as web:
            assert "has no schedules" in text_of(web.read("/schedules", token=token))
        assert terminal.end_with(signal.SIGINT) == 0
        assert terminal.output.count(token) == 1


def test_a_given_token_is_never_printed(project):
    arguments = "dashboard", "--name", project.name, "--port", "0"
    project.env["QWORKER_DASHBOARD_TOKEN"] = "hunter2"
    refused = project.run(*arguments, code=2).output
    assert "at least 16" in refused and "hunter2" not in refused
    project.env["QWORKER_DASHBOARD_TOKEN"] = TOKEN
    with Terminal(project, *arguments) as terminal:
        terminal.wait_for("\n")
        with Visitor(re.search(r"http://\S+", terminal.output)[0]) as web:
            web.read("/", token=TOKEN)
        assert TOKEN not in terminal.output


@pytest.mark.parametrize("library", ["starlette", "uvicorn", "prometheus_client"])
def test_a_missing_library_gives_the_install_command(project, library):
    code = f"import sys; sys.modules[{library!r}] = None; from qworker.cli import main; main()"
    process = project.start(sys.executable, "-c", code, "dashboard", "--port", 0)
    assert process.wait() == 1
    assert process.output.count("pip install") == 1
    assert "qworker[dashboard]" in process.output
