"""Makes a transaction inside a test's own behave as it does in production.

TestCase and pytest-django wrap each test in a transaction that never commits, so Django never runs
an `on_commit` callback there. Under the test kit, the outermost block inside it commits.
"""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from qworker.contrib.django.transactions import is_in_test, is_test_block, send_deposits


class _Once:
    """It also stays in Django's list, where `captureOnCommitCallbacks` may call it again."""

    def __init__(self, callback: Callable[[], object], is_robust: bool) -> None:
        self.__wrapped__, self._is_robust, self.is_spent = callback, is_robust, False

    def __call__(self) -> None:
        if self.is_spent:
            return
        self.is_spent = True
        try:
            self.__wrapped__()
        except Exception:
            if not self._is_robust:
                raise
            logging.getLogger("django.db.backends.base").exception("Error in on_commit()")


@contextlib.contextmanager
def committing_within_tests() -> Iterator[None]:
    # Only here, since it takes a while to import.
    from unittest import mock

    plain_on_commit, plain_exit = BaseDatabaseWrapper.on_commit, transaction.Atomic.__exit__
    waiting: dict[BaseDatabaseWrapper, list[_Once]] = {}

    def on_commit(connection: BaseDatabaseWrapper, func: Any, robust: bool = False) -> None:
        if callable(func) and is_in_test(connection):
            func = _Once(func, robust)
            waiting.setdefault(connection, []).append(func)
        plain_on_commit(connection, func, robust)
        commit_if_outermost(connection)

    def exit_block(block: transaction.Atomic, *error: Any) -> None:
        connection = transaction.get_connection(block.using)
        try:
            plain_exit(block, *error)
            commit_if_outermost(connection)
        except Exception:
            # A callback has raised, and Django has skipped ours. In production, the relay steps in.
            if all(map(is_test_block, connection.atomic_blocks)):
                send_deposits(connection)
            raise

    def commit_if_outermost(connection: BaseDatabaseWrapper) -> None:
        if not (connection in waiting and all(map(is_test_block, connection.atomic_blocks))):
            return
        registered = waiting.pop(connection)
        kept = {id(callback) for _, callback, _ in connection.run_on_commit[-len(registered) :]}
        for callback in () if connection.needs_rollback else registered:
            if id(callback) in kept:
                callback()

    with (
        mock.patch.object(BaseDatabaseWrapper, "on_commit", on_commit),
        mock.patch.object(transaction.Atomic, "__exit__", exit_block),
    ):
        yield
