"""Connections beside the app's own, and the watch on the statements that jobs run."""

import asyncio
import contextlib
import functools
import itertools
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import StatementError
from sqlalchemy.util import concurrency

from qworker.contrib.statements import Statement, end_statements_with_client
from qworker.jobs.context import current_job

T = TypeVar("T")

_STATEMENT, _IS_WATCHED = "qworker_statement", "qworker_is_watched"


def in_greenlet() -> bool:
    """An AsyncSession runs blocking code in a greenlet, from which its loop can be awaited."""
    return "greenlet" in sys.modules and concurrency.in_greenlet()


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


class SideConnection:
    """For blocking code, whatever the engine. It has a pool of its own: the app's may be empty,
    and an async one belongs to the app's event loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine = Engine(engine.pool.recreate(), engine.dialect, engine.url)
        self._connection: Connection | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Commits at once."""
        return self._call(functools.partial(self._run, sql, parameters))

    def close(self) -> None:
        with contextlib.suppress(Exception):  # It may be broken.
            self._call(self._close)
        if self._loop:
            self._loop.close()
        self._connection = self._loop = None

    def _run(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        self._connection = self._connection or self._engine.connect()
        with self._connection.begin():
            return run_sql(self._connection, sql, parameters)

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._engine.pool.dispose()

    def _call(self, function: Callable[[], T]) -> T:
        if not self._engine.dialect.is_async or in_greenlet():
            return function()
        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(concurrency.greenlet_spawn(function))


@functools.cache
def watch_statements() -> None:
    event.listen(Engine, "engine_connect", _on_connect)
    event.listen(Engine, "before_cursor_execute", _before_statement)
    event.listen(Engine, "after_cursor_execute", _end_statement)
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
    def run_beside(sql: str) -> None:
        with contextlib.closing(SideConnection(connection.engine)) as other:
            other.run(sql)

    if job_id := current_job().id:
        driver = connection.connection.driver_connection
        vars(connection)[_STATEMENT] = Statement(job_id, driver, run_beside)


def _end_statement(connection: Connection, *_: object, error: BaseException | None = None) -> None:
    if statement := vars(connection).pop(_STATEMENT, None):
        statement.end(error)


def _on_error(context: ExceptionContext) -> None:
    if context.connection:
        _end_statement(context.connection, error=context.original_exception)
