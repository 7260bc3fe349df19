"""Keeps watch on what a job's connections are doing, so that a timeout can cancel it."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from qworker.contrib.django.tables import connection_beside
from qworker.contrib.statements import Statement, end_statements_with_client
from qworker.jobs.context import current_job
from qworker.jobs.control import JobTimeout

_STATEMENT = "qworker_statement"


@contextlib.contextmanager
def watching_statements() -> Iterator[None]:
    """Around a job, for the connections of its thread."""
    for connection in connections.all(initialized_only=True):
        if connection.connection and _on_execute not in connection.execute_wrappers:
            _on_connect(connection)
        elif connection.connection:
            _begin(connection)
    try:
        yield
    except JobTimeout as error:
        _end_all(error)
        raise
    finally:
        _end_all()


def close_connections() -> None:
    _end_all()
    connections.close_all()


@receiver(connection_created)
def _on_connect(connection: BaseDatabaseWrapper, **_: object) -> None:
    if not current_job().id or connection not in connections.all(initialized_only=True):
        return
    if connection.vendor == "postgresql":
        end_statements_with_client(connection.connection)
    if _on_execute not in connection.execute_wrappers:
        # Not last, which an `execute_wrapper` block that is open now would take for its own.
        connection.execute_wrappers.insert(0, _on_execute)
        # It runs deferred triggers, and no wrapper sees it.
        own: Any = connection
        own._commit = functools.partial(_watched, connection, own._commit)
        own._close = functools.partial(_on_close, connection, own._close)
    _begin(connection)


def _on_execute(
    execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]
) -> Any:
    return _watched(context["connection"], lambda: execute(sql, params, many, context))


def _on_close(connection: BaseDatabaseWrapper, close: Callable[[], None]) -> None:
    """A pool may give it to another job."""
    error = sys.exception()
    _end(connection, error if isinstance(error, JobTimeout) else None)
    close()


def _watched(connection: BaseDatabaseWrapper, run: Callable[[], Any]) -> Any:
    _begin(connection)
    try:
        return run()
    except BaseException as error:
        _end(connection, error)
        raise


def _begin(connection: BaseDatabaseWrapper) -> None:
    """It lasts until the connection's next, and so covers a fetch or a COPY, which have no hook."""

    def run_beside(sql: str) -> None:
        with contextlib.closing(connection_beside(connection)) as other:
            other.connect()
            other.connection.cursor().execute(sql)

    _end(connection)
    if job_id := current_job().id:
        vars(connection)[_STATEMENT] = Statement(job_id, connection.connection, run_beside)


def _end(connection: BaseDatabaseWrapper, error: BaseException | None = None) -> None:
    if statement := vars(connection).pop(_STATEMENT, None):
        statement.end(error if connection.connection else None)


def _end_all(error: BaseException | None = None) -> None:
    for connection in connections.all(initialized_only=True):
        _end(connection, error)
