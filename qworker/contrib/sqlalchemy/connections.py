"""Connections beside the app's own, and the watch on the statements that jobs run."""

import asyncio
import contextlib
import functools
import itertools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Engine, Pool, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import StatementError
from sqlalchemy.util import concurrency

from qworker.contrib.statements import Statement, end_statements_with_client
from qworker.jobs.context import current_job

_STATEMENT, _IS_WATCHED = "qworker_statement", "qworker_is_watched"


def in_greenlet() -> bool:
    """An AsyncSession runs blocking code in a greenlet, from which its loop can be awaited."""
    return "greenlet" in sys.modules and concurrency.in_greenlet()


def is_autocommit(connection: Connection) -> bool:
    by_driver = getattr(connection.connection.dbapi_connection, "autocommit", None)
    # sqlite3's setting also stands where the app says BEGIN itself.
    is_by_driver = by_driver is True and connection.dialect.name != "sqlite"
    return is_by_driver or connection._is_autocommit_isolation()


def connect(engine: Engine) -> Connection:
    """For statements that each stand alone."""
    connection = engine.connect()
    # It spares two round trips, and the conflicts of a serializable transaction.
    if engine.name == "postgresql" and not is_autocommit(connection):
        connection.execution_options(isolation_level="AUTOCOMMIT")
    return connection


def run_sql(connection: Connection, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
    """`sql` has `?` for its parameters."""
    style, numbers = connection.dialect.paramstyle, itertools.count(1)
    if style == "numeric_dollar":
        sql = re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
    elif style != "qmark":
        sql = sql.replace("?", "%s")
    try:
        result = connection.exec_driver_sql(sql, tuple(parameters))
    except StatementError as error:
        error.hide_parameters = True  # They hold a job's arguments.
        raise
    return list(result) if result.returns_rows else []


class _SideEngine(Engine):
    """Of a class of its own, so that a search for the app's engines does not find it."""


class SideConnection:
    """For blocking code, whatever the engine. It has a pool of its own: the app's may be empty,
    and an async one belongs to the app's event loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine = _SideEngine(engine.pool.recreate(), engine.dialect, engine.url)
        self._connection: Connection | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def use[T](self, function: Callable[[Connection], T]) -> T:
        def call() -> T:
            self._connection = self._connection or connect(self._engine)
            return function(self._connection)

        return self._call(call)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # It may be broken.
            self._call(self._close)
        if self._loop:
            self._loop.close()
        self._connection = self._loop = None

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._engine.pool.dispose()

    def _call[T](self, function: Callable[[], T]) -> T:
        if not self._engine.dialect.is_async or in_greenlet():
            return function()
        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(concurrency.greenlet_spawn(function))


@functools.cache
def watch_statements() -> None:
    event.listen(Engine, "engine_connect", _on_connect)
    event.listen(Engine, "before_cursor_execute", _before_statement)
    event.listen(Engine, "commit", _before_statement)
    event.listen(Pool, "checkin", lambda _, record: _end_statement(record.info if record else {}))
    event.listen(Engine, "handle_error", _on_error)


def _on_connect(connection: Connection) -> None:
    if connection.dialect.name != "postgresql" or _IS_WATCHED in connection.info:
        return
    if current_job().id:
        connection.info[_IS_WATCHED] = True
        end_statements_with_client(connection.connection)
        # If it is broken, the job's own statement will say so.
        with contextlib.suppress(Exception):
            connection.connection.commit()


def _before_statement(connection: Connection, *_: object) -> None:
    if not (connection.closed or connection.invalidated):
        _end_statement(info := connection.info)
        if job_id := current_job().id:
            # It lasts until the connection's next, since its rows may be fetched at any time.
            driver = connection.connection.driver_connection
            # Not the connection, which its pool would then keep from being collected.
            run_beside = functools.partial(_run_beside, connection.engine)
            info[_STATEMENT] = Statement(job_id, driver, run_beside)


def _run_beside(engine: Engine, sql: str) -> None:
    with contextlib.closing(SideConnection(engine)) as other:
        other.use(lambda side: run_sql(side, sql))


def _end_statement(info: dict[Any, Any], error: BaseException | None = None) -> None:
    if statement := info.pop(_STATEMENT, None):
        statement.end(error)


def _on_error(context: ExceptionContext) -> None:
    if (connection := context.connection) and not (connection.closed or connection.invalidated):
        _end_statement(connection.info, context.original_exception)
