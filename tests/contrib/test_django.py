import contextlib
import sys
import textwrap
import uuid

import pytest
from django.db import connection, connections, transaction

from qworker import App, InvalidArguments, QworkerError, current_job
from qworker.contrib.django import Django

pytestmark = pytest.mark.usefixtures("django_settings")


@pytest.fixture
def app():
    return App(f"t{uuid.uuid4().hex[:8]}", integrations=[Django()])


@pytest.fixture
def mail(app, queue):
    @app.job(unique=True)
    def mail(order: int) -> int:
        return order

    return mail


@contextlib.contextmanager
def rolled_back(using="default"):
    with transaction.atomic(using):
        yield
        transaction.set_rollback(True, using)


def test_outside_a_transaction_a_job_is_sent_at_once(mail):
    assert mail.dispatch(1).status() == "ready"


def test_a_job_is_checked_at_once_and_sent_on_commit(mail, queue):
    with transaction.atomic():
        with pytest.raises(InvalidArguments):
            mail.dispatch("one")
        with transaction.atomic():
            handle = mail.dispatch(1)
        assert handle.status() == "unknown"

    queue.drain()
    assert handle.result() == 1


def test_a_rollback_sends_nothing_and_takes_no_unique_key(app, mail):
    with rolled_back():
        mail.dispatch(1)
        app.chain(mail.call(2), mail.call(3)).dispatch()

    assert app.total_size() == 0
    assert not mail.dispatch(1).duplicate


def test_a_rolled_back_savepoint_takes_only_its_own_jobs(mail):
    with transaction.atomic():
        before = mail.dispatch(1)
        with rolled_back():
            inside = mail.dispatch(2)
        after = mail.dispatch(3)

    assert [each.status() for each in (before, inside, after)] == ["ready", "unknown", "ready"]


def test_a_handle_learns_on_commit_that_it_is_a_duplicate(mail):
    first = mail.dispatch(1)
    with transaction.atomic():
        second = mail.dispatch(1)

    assert (second.duplicate, second.id) == (True, first.id)


def test_a_dispatch_can_opt_out_of_waiting(mail):
    with rolled_back():
        assert mail.using(after_commit=False).dispatch(1).status() == "ready"


def test_a_job_waits_for_every_database(mail):
    with transaction.atomic("other"):
        with transaction.atomic():
            kept = mail.dispatch(1)
        with rolled_back():
            undone = mail.dispatch(2)
        assert kept.status() == "unknown"

    assert (kept.status(), undone.status()) == ("ready", "unknown")


def test_with_autocommit_off_a_job_is_sent_at_once_and_not_lost(mail):
    transaction.set_autocommit(False)
    try:
        with transaction.atomic():
            assert mail.dispatch(1).status() == "ready"
    finally:
        connection.rollback()
        transaction.set_autocommit(True)


def test_a_checkpoint_inside_a_transaction_raises(app, queue):
    @app.job
    def step() -> None:
        with connections["other"].cursor(), transaction.atomic("other"):
            current_job().checkpoint(1)

    step.dispatch()
    with pytest.raises(QworkerError, match="inside a database transaction"):
        queue.drain()


@pytest.fixture
def site(project):
    files = {
        "settings.py": """
            SECRET_KEY = "test"
            INSTALLED_APPS = ["shop", "django.contrib.contenttypes"]
            DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
            DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}
            """,
        "shop/__init__.py": "",
        "shop/models.py": """
            from django.db import models

            class Order(models.Model):
                pass
            """,
        "shop/jobs.py": f"""
            from {project.module} import *
            from asgiref.sync import sync_to_async
            from django.db import connection
            from shop.models import Order

            def visit(what):
                note(what, was_open=connection.connection is not None)
                connection.ensure_connection()

            @app.job
            def plain():
                visit("visit")
                raise ValueError

            @plain.on_failure
            def hook(failure):
                visit("visit")

            @app.job
            async def brief():
                await sync_to_async(visit)("brief")

            @app.job
            async def lengthy():
                await sync_to_async(visit)("lengthy")
                await (await brief.adispatch()).aresult()
                await sync_to_async(visit)("lengthy")

            @app.job
            def count() -> int:
                current_job().checkpoint(1)
                return Order.objects.count()
            """,
        "shop/tests.py": """
            from django.db import transaction
            from django.test import TestCase
            from qworker.testing import sandbox
            from shop.jobs import Order, app, count

            class Jobs(TestCase):
                def test_counts(self):
                    with sandbox(app) as queue:
                        Order.objects.create()
                        handles = [count.dispatch()]
                        with self.captureOnCommitCallbacks(execute=True), transaction.atomic():
                            handles.append(count.dispatch())
                            self.assertEqual(app.total_size(), 1)
                        queue.drain()
                        self.assertEqual([handle.result() for handle in handles], [1, 1])
                    self.assertEqual(Order.objects.count(), 1)
            """,
    }
    (project.path / "shop").mkdir()
    for name, source in files.items():
        (project.path / name).write_text(textwrap.dedent(source))
    project.write(
        """
        from qworker.contrib.django import Django
        app = App(app.name, integrations=[Django("settings")])
        """
    )
    return project


@pytest.mark.parametrize(("max_age", "reused"), [(0, False), (600, True)])
def test_a_worker_finds_the_jobs_and_keeps_a_connection_for_its_max_age(site, max_age, reused):
    with open(site.path / "settings.py", "a") as file:
        file.write(f"DATABASES['default']['CONN_MAX_AGE'] = {max_age}\n")
    site.run("dispatch", "shop.jobs.plain")

    site.drain()

    assert [entry["was_open"] for entry in site.journal("visit")] == [False, reused]


def test_async_jobs_do_not_share_or_close_each_others_connections(site):
    site.run("dispatch", "shop.jobs.lengthy")
    site.work("--concurrency", 2)

    assert [entry["was_open"] for entry in site.wait_for("lengthy", 2)] == [False, True]
    assert [entry["was_open"] for entry in site.journal("brief")] == [False]


def test_the_sandbox_works_inside_a_django_test_case(site):
    run = site.start(sys.executable, "-m", "django", "test", "--settings", "settings", "shop")

    assert run.wait() == 0, run.output
    assert "Ran 1 test" in run.output


def test_a_worker_without_settings_says_what_is_missing(site):
    site.write(
        """
        from qworker.contrib.django import Django
        app = App(app.name, integrations=[Django()])
        """
    )
    site.env.pop("DJANGO_SETTINGS_MODULE", None)

    assert "DJANGO_SETTINGS_MODULE" in site.run("work", "--once", code=1).output
