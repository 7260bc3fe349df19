"""Sets Django up, finds its apps' jobs, looks after connections, and dispatches on commit."""

import contextlib
import functools
import os
from collections.abc import Iterator

from qworker.app import App, Integration
from qworker.errors import MissingExtra
from qworker.jobs.context import JobContext
from qworker.jobs.hooks import Pending

try:
    import django
    from asgiref.sync import SyncToAsync, ThreadSensitiveContext
    from django.apps import apps
    from django.db import connections, reset_queries
    from django.db.backends.base.base import BaseDatabaseWrapper
    from django.utils.module_loading import module_has_submodule
except ImportError as error:
    raise MissingExtra("django", error) from error


class Django(Integration):
    """`settings` names the settings module, for when DJANGO_SETTINGS_MODULE is not set."""

    def __init__(self, settings: str | None = None) -> None:
        if settings:
            os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings)

    def attach(self, app: App) -> None:
        app.middleware[:0] = _with_fresh_connections, _with_own_orm_thread

    def prepare(self, app: App) -> list[str]:
        if not apps.ready:
            django.setup()
        names = ["jobs", "tasks"] if _runs_tasks(app) else ["jobs"]
        return [
            f"{config.name}.{name}"
            for config in apps.get_app_configs()
            for name in names
            if module_has_submodule(config.module, name)  # type: ignore[arg-type, unused-ignore]
        ]

    def in_transaction(self) -> bool:
        return bool(_open_transactions())

    def on_commit(self, pending: Pending) -> None:
        uncommitted = _open_transactions()

        def committed(connection: BaseDatabaseWrapper) -> None:
            uncommitted.remove(connection)
            if not uncommitted:
                pending.send()

        for connection in uncommitted:
            connection.on_commit(functools.partial(committed, connection))


def _runs_tasks(app: App) -> bool:
    if django.VERSION < (6,):
        return False
    from qworker.contrib.django_tasks import has_backend

    return has_backend(app)


def _open_transactions() -> list[BaseDatabaseWrapper]:
    """Leaves out those whose commit never reaches `on_commit`: the one that TestCase wraps a
    test in, and any with autocommit off."""
    return [
        connection
        for connection in connections.all(initialized_only=True)
        if connection.commit_on_exit
        and not all(getattr(block, "_from_testcase", False) for block in connection.atomic_blocks)
    ]


@contextlib.contextmanager
def _with_fresh_connections(_: JobContext) -> Iterator[None]:
    reset_queries()
    _close_stale_connections()
    try:
        yield
    finally:
        _close_stale_connections()


def _close_stale_connections() -> None:
    for connection in connections.all(initialized_only=True):
        # In a sandbox, the test's own transaction is open around the job.
        if not connection.in_atomic_block:
            connection.close_if_unusable_or_obsolete()


@contextlib.contextmanager
def _with_own_orm_thread(_: JobContext) -> Iterator[None]:
    """An async job's queries run on a thread of its own, as an ASGI request's do. On the one
    that asgiref would share out, a job's end would close the connection under the others."""
    context = ThreadSensitiveContext()  # type: ignore[no-untyped-call, unused-ignore]
    # By hand, because middleware cannot use `async with`.
    token = SyncToAsync.thread_sensitive_context.set(context)
    try:
        yield
    finally:
        SyncToAsync.thread_sensitive_context.reset(token)
        if thread := SyncToAsync.context_to_thread_executor.pop(context, None):
            thread.submit(connections.close_all)
            thread.shutdown(wait=False)
