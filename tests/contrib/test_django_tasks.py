import json
import textwrap

import pytest

pytest.importorskip("django.tasks", reason="django.tasks came with Django 6")

SETTINGS = """
SECRET_KEY = "test"
INSTALLED_APPS = ["qworker.contrib.django", "shop"]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}}}
TASKS = {{
    "default": {{
        "BACKEND": "qworker.contrib.django_tasks.Backend",
        "QUEUES": ["default", "mail"],
        "OPTIONS": {options!r},
    }},
    "inline": {{"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"}},
}}
"""

TASKS = """
import json, os, signal, time
from django.tasks import task

@task
def add(a, b=0):
    return {"sum": (a + b,)}

@task(queue_name="mail")
async def greet(name):
    return f"hello {name}"

@task(takes_context=True)
def flaky(context):
    if context.attempt == 1:
        raise ValueError
    return [context.attempt, context.task_result.id, context.task_result.status]

@task
def broken(how):
    if how == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "hang":
        time.sleep(60)
    json.loads("{") if how == "json" else {}[how]

@task
def repeat(text, times):
    return text * times

@task(backend="inline")
def usually_inline():
    return os.getpid()
"""

APP = """
from django.tasks import signals
from qworker.contrib.django import Django
app = App(app.name, integrations=[Django("settings")])

def listen(name):
    def receiver(task_result, **_):
        errors = [error.exception_class.__name__ for error in task_result.errors]
        note(name, id=task_result.id, status=task_result.status, errors=errors)
    getattr(signals, name).connect(receiver, weak=False)

for name in ("task_enqueued", "task_started", "task_finished"):
    listen(name)
"""

PRODUCER = """
import django
django.setup()
from django.core.management import call_command
call_command("migrate", verbosity=0)
from shop.tasks import *
from qworker import *

def finished(result):
    while not result.is_finished:
        time.sleep(0.02)
        result.refresh()
    return result
"""


@pytest.fixture
def site(project):
    (project.path / "shop").mkdir()
    (project.path / "shop/__init__.py").touch()
    (project.path / "shop/tasks.py").write_text(TASKS)
    project.write(APP)
    configure(project)
    return project


def configure(site, **options):
    options = {"app": f"{site.module}.app"} | options
    (site.path / "settings.py").write_text(SETTINGS.format(options=options))


def produce(site, code):
    """Runs the code as a Django process would, and returns the JSON that it prints."""
    process = site.python(PRODUCER + textwrap.dedent(code))
    assert process.wait() == 0, process.output
    return json.loads(process.output or "null")


def test_tasks_run_on_a_worker_and_their_results_can_be_read(site):
    worker = site.work()
    report = produce(
        site,
        """
        result = add.enqueue(1, b=2)
        assert (result.status, result.attempts) == ("READY", 0)
        again = add.get_result(finished(result).id)
        assert (again.args, again.kwargs, again.attempts, again.errors) == ([1], {"b": 2}, 1, [])
        assert again.enqueued_at and again.started_at <= again.finished_at
        greeting = finished(asyncio.run(greet.aenqueue("Ada")))
        print(json.dumps([result.id, again.return_value, greeting.return_value]))
        """,
    )

    assert report[1:] == [{"sum": [3]}, "hello Ada"]
    assert {e["what"]: e["status"] for e in site.journal() if e["id"] == report[0]} == {
        "task_enqueued": "READY",
        "task_started": "RUNNING",
        "task_finished": "SUCCESSFUL",
    }
    assert len(site.journal("task_finished")) == 2
    worker.wait_for_output("shop.tasks.greet").wait_for_output(" on mail")


def test_options_apply_to_every_task_and_the_context_counts_attempts(site):
    configure(site, tries=2, backoff=0)
    site.work()

    job_id, value = produce(
        site,
        "result = finished(flaky.enqueue()); print(json.dumps([result.id, result.return_value]))",
    )

    assert value == [2, job_id, "RUNNING"]
    assert [entry["status"] for entry in site.journal("task_finished")] == ["SUCCESSFUL"]


def test_an_exception_a_crash_and_a_timeout_each_end_as_failed(site):
    site.work("--timeout", 2)
    results = produce(
        site,
        """
        results = [broken.enqueue(how) for how in ("key", "json", "crash", "hang")]
        ended = [(r.status, r.errors[0].exception_class_path) for r in map(finished, results)]
        print(json.dumps(ended))
        """,
    )

    assert results == [
        ["FAILED", "builtins.KeyError"],
        ["FAILED", "json.decoder.JSONDecodeError"],
        ["FAILED", "qworker.JobError"],
        ["FAILED", "qworker.JobTimeout"],
    ]
    announced = {name for entry in site.wait_for("task_finished", 4) for name in entry["errors"]}
    assert announced == {"KeyError", "JSONDecodeError", "JobError", "JobTimeout"}


def test_a_task_runs_wherever_and_for_whichever_backend_it_was_declared(site):
    (site.path / "elsewhere.py").write_text(TASKS)
    site.work()

    produce(
        site,
        """
        import elsewhere
        assert finished(elsewhere.add.enqueue(1)).return_value == {"sum": [1]}
        assert finished(elsewhere.greet.enqueue("Ada")).return_value == "hello Ada"
        moved = usually_inline.using(backend="default")
        assert finished(moved.enqueue()).return_value != os.getpid()
        """,
    )


def test_a_task_can_be_deferred_rolled_back_cancelled_and_refused(site):
    produce(
        site,
        """
        import datetime, pytest
        from django.db import transaction
        from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist

        tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(1)
        later = add.using(run_after=tomorrow, queue_name="mail").enqueue(1)
        assert (app.handle(later.id).status(), app.size("mail")) == ("delayed", 1)
        assert add.get_result(later.id).status == "READY"
        assert add.get_result(later.id).task.run_after == tomorrow
        app.handle(later.id).cancel()
        assert "cancelled" in add.get_result(later.id).errors[0].traceback

        with transaction.atomic():
            undone = add.enqueue(1)
            undone.refresh()
            assert (undone.status, add.get_result(undone.id).args) == ("READY", [1])
            transaction.set_rollback(True)
        no_task = app.job(lambda: None, name="os.getpid").dispatch()
        for missing in (undone.id, no_task.id, "no such id"):
            pytest.raises(TaskResultDoesNotExist, add.get_result, missing)

        pytest.raises(TypeError, add.enqueue, object())
        pytest.raises(InvalidTask, add.using, priority=101)
        urgent = add.using(priority=7).enqueue(1)
        assert add.get_result(urgent.id).task.priority == 7
        from qworker.admin.jobs import show
        assert show(app.store, urgent.id).priority == 7
        """,
    )


def test_a_task_whose_result_is_too_large_has_failed(site):
    configure(site, tries=3, backoff=0)
    site.work()

    produce(
        site,
        """
        result = finished(repeat.enqueue("x", 2_000_000))
        assert (result.status, result.attempts) == ("FAILED", 1)
        assert "max_payload" in result.errors[0].traceback
        """,
    )

    assert [entry["status"] for entry in site.wait_for("task_finished")] == ["FAILED"]


def test_a_task_that_waits_in_the_outbox_is_ready(site):
    produce(
        site,
        """
        import contextlib
        from django.db import transaction

        # Django skips the callbacks after one that raises.
        with contextlib.suppress(ZeroDivisionError), transaction.atomic():
            transaction.on_commit(lambda: 1 / 0)
            result = add.enqueue(1)
        assert (app.total_size(), add.get_result(result.id).status) == (0, "READY")
        """,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"app": None}, "needs the path of a qworker App"), ({"trys": 3}, "Did you mean 'tries'?")],
)
def test_wrong_options_are_refused_with_the_fix(site, options, message):
    configure(site, **options)

    assert message in site.run("jobs", code=1).output
