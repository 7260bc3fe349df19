"""A whole Django project, behind real web servers and workers."""

import contextlib
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.monitoring.web import stamp
from tests.support import wait_until

WSGI = "gunicorn --bind 127.0.0.1:{port} django.core.wsgi:get_wsgi_application()"
ASGI = "uvicorn --port {port} --factory django.core.asgi:get_asgi_application"


def work(site, *arguments, **options):
    manage = site.path / "manage.py"
    return site.start(sys.executable, manage, "qworker", "work", *arguments, **options)


def receipts(database):
    return [count for (count,) in database.query("SELECT receipts FROM shop_order ORDER BY id")]


def test_a_committed_job_outlives_its_web_server_and_an_outage_of_redis(
    make_site, database, own_server, serve
):
    site = make_site(own_server.url, database)
    web = serve(site, WSGI)
    with contextlib.suppress(httpx.TransportError):
        web.get("/orders?die")
    assert web.get("/orders?fail").status_code == 500
    [outbox] = json.loads(site.manage("qworker", "status", "--json"))["outboxes"]
    assert (outbox["database"], outbox["unsent"], outbox["is_relayed"]) == ("default", 1, False)

    site.manage("qworker", "dispatch", "shop.jobs.dawdle", "--queue", "slow")
    work(site, "--stop-when-empty", "--queue", "default").wait()
    assert receipts(database) == [1]

    # The relay goes on beside a long job.
    work(site, "--queue", "slow")
    wait_until((site.path / "dawdling").exists)
    with own_server.stalled():
        answers = [web.get("/orders")]
    own_server.kill()
    answers += [web.get("/orders")]
    assert all((site.path / f"committed-{answer.text}").exists() for answer in answers)
    own_server.start()
    wait_until(lambda: not (database.count() or "stamps" in own_server.keys_of(site.name)))

    work(site, "--stop-when-empty", "--queue", "default").wait()
    assert receipts(database) == [1, 1, 1]


def test_the_test_kit_is_truthful_under_pytest_django(make_site, database, server):
    site = make_site(server.url, database, migrate=False)
    run = site.start(sys.executable, "-m", "pytest", "-q", "--no-migrations", "kit_cases.py")

    assert run.wait(100) == 0, run.output


@pytest.fixture
def site(make_site, make_database, server):
    return make_site(server.url, make_database("sqlite"))


BARRING_ROUTER = """
ROOT_URLCONF = None
DATABASE_ROUTERS = [type("Router", (), {"allow_migrate": lambda *_, **__: False})()]
"""


def test_the_migration_is_current_and_the_checks_name_each_mistake(site):
    assert "no issues" in site.manage("check", "--database", "default")
    site.manage("makemigrations", "qworker", "--check", "--dry-run")
    assert "view_dashboard" in site.manage("dumpdata")

    with open(site.path / "settings.py", "a") as settings:
        settings.write('DATABASES["default"]["AUTOCOMMIT"] = False\n')
    code = site.path / "shop/queue.py"
    right = code.read_text()
    code.write_text(right.replace("Django()", 'Django(outbox=["defualt"])'))
    output = site.manage("check", "--deploy", code=1, env={"QWORKER_URL": ""})
    assert re.findall(r"qworker\.(\w\d+)", output) == ["E002", "W003", "W005"]

    code.write_text(right)
    with open(site.path / "shop/jobs.py", "a") as jobs:
        jobs.write("Order.objects.get(id=404)\n")
    with open(site.path / "settings.py", "a") as settings:
        settings.write(BARRING_ROUTER)
    assert "qworker.W007" in site.manage("check")

    code.write_text(right.replace("Django()", ""))
    assert "qworker.W001" in site.manage("check")
    assert "qworker.W002" in site.manage("check", env={"QWORKER_APP": "shop.queue"})
    assert "qworker.E001" in site.manage("check", code=1, env={"QWORKER_APP": "shop.quue"})


def test_manage_py_runs_commands_from_any_folder_with_their_exit_codes(site, tmp_path_factory):
    elsewhere = {"cwd": tmp_path_factory.mktemp("elsewhere")}
    del site.env["DJANGO_SETTINGS_MODULE"]

    def qworker(*arguments, **options):
        return site.manage("qworker", *arguments, "--settings=settings", **options, **elsewhere)

    qworker("dispatch", "shop.jobs.place_order")
    assert qworker("work", "--stop-when-empty").count("succeeded") == 2
    assert "manage.py qworker" in qworker("wrok", code=2)
    call = "from django.core.management import call_command as c; c('qworker', 'status', '--json')"
    assert '"unsent": 0' in site.manage("shell", "--settings=settings", "-c", call)


def test_a_worker_without_the_table_gives_the_step_and_works_on(make_site, make_database, server):
    site = make_site(server.url, make_database("sqlite"), migrate=False)
    site.manage("qworker", "dispatch", "shop.jobs.add", "a=1", "b=2")

    output = site.manage("qworker", "work", "--stop-when-empty")

    assert output.count("run `manage.py migrate`") == output.count("succeeded") == 1
    assert "run `manage.py migrate`" in site.manage("qworker", "doctor", code=1)


USERS = """
from django.contrib.auth.models import Permission, User
User.objects.create_superuser("root", password="pw")
for name, codes in dict(staff=[], viewer=["view"], operator=["change"]).items():
    user = User.objects.create_user(name, password="pw", is_staff=True)
    codenames = [f"{code}_dashboard" for code in codes]
    user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
"""


@pytest.mark.parametrize("command", [f"{WSGI} -k gevent", ASGI], ids=["wsgi", "asgi"])
def test_the_dashboard_is_behind_djangos_login_and_permissions(site, serve, command):
    site.manage("shell", "-c", USERS)
    web, home = serve(site, command), "/ops/queues/"
    own = {"Sec-Fetch-Site": "same-origin"}

    def pause(headers=own):
        return web.post(f"{home}actions/pause", data=stamp() | {"queue": "mail"}, headers=headers)

    def sign_in(name):
        web.cookies.clear()
        login = web.get(home).headers["location"]
        form = {"csrfmiddlewaretoken": web.get(login).cookies["csrftoken"], "next": home}
        web.post(login, data=form | {"username": name, "password": "pw"})

    assert pause().headers["location"] == f"/admin/login/?next={home}"
    assert web.get(f"{home}metrics").status_code == 302
    assert web.get(home, headers={"X-Live": "1"}).status_code == 401
    outcomes = {}
    for name in ("staff", "viewer", "operator", "root"):
        sign_in(name)
        outcomes[name] = web.get(home).status_code, pause().status_code
    assert outcomes == {
        "staff": (403, 403),
        "viewer": (200, 403),
        "operator": (200, 303),
        "root": (200, 303),
    }

    assert pause({"Sec-Fetch-Site": "cross-site"}).status_code == 403
    page = web.get(pause().headers["location"])
    assert "Paused mail until resumed." in page.text
    assert "Paused mail until resumed." not in web.get(home).text
    assert "default-src 'none'" in page.headers["content-security-policy"]
    links = set(re.findall(r'(?:href|src)="(/[^"]*)"', page.text))
    assert {web.get(link.replace("&amp;", "&")).status_code for link in links} == {200}
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(web.get, [home, "/admin/"] * 4)
    assert {answer.status_code for answer in answers} == {200}
    assert web.get(f"{home}static/%2e%2e/guard.py").status_code == 404
    assert "qworker_outbox_unsent_rows" in web.get(f"{home}metrics").text
