"""Gives each job the database connections that a request would have."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from asgiref.sync import SyncToAsync, ThreadSensitiveContext
from django.db import connections, reset_queries
from django.db.backends.base.base import BaseDatabaseWrapper

from qworker.contrib.django.statements import close_connections, watching_statements
from qworker.jobs.context import JobContext


class JobConnections:
    """`keep_fresh` and `on_own_thread` are middleware."""

    def __init__(self) -> None:
        # In a sandbox, jobs use the test's connections, so that they see its uncommitted rows.
        self._borrowed: list[BaseDatabaseWrapper] = []

    @contextlib.contextmanager
    def keep_fresh(self, _: JobContext) -> Iterator[None]:
        if self._borrowed:
            with self._on_this_thread(), watching_statements():
                yield
            return
        reset_queries()
        _close_stale_connections()
        try:
            with watching_statements():
                yield
        finally:
            _close_stale_connections()

    @contextlib.contextmanager
    def on_own_thread(self, _: JobContext) -> Iterator[None]:
        """An async job's queries run on a thread of its own, as an ASGI request's do. On the one
        that asgiref would share out, a job's end would close the connection under the others."""
        context = ThreadSensitiveContext()  # type: ignore[no-untyped-call, unused-ignore]
        threads = SyncToAsync.context_to_thread_executor
        if self._borrowed:
            threads[context] = ThreadPoolExecutor(1, initializer=_adopt, initargs=(self._borrowed,))
        # By hand, because middleware cannot use `async with`.
        token = SyncToAsync.thread_sensitive_context.set(context)
        try:
            yield
        finally:
            SyncToAsync.thread_sensitive_context.reset(token)
            if thread := threads.pop(context, None):
                if not self._borrowed:
                    thread.submit(close_connections)
                thread.shutdown(wait=False)

    @contextlib.contextmanager
    def under_test(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._give_back()

    def borrow(self) -> None:
        """Takes this thread's connections for the jobs, until the end of the test."""
        self._give_back()
        self._borrowed = list(connections.all())
        for connection in self._borrowed:
            connection.inc_thread_sharing()

    def _give_back(self) -> None:
        while self._borrowed:
            self._borrowed.pop().dec_thread_sharing()

    @contextlib.contextmanager
    def _on_this_thread(self) -> Iterator[None]:
        if asyncio._get_running_loop():
            yield
            return
        own = connections.all()
        _adopt(self._borrowed)
        try:
            yield
        finally:
            _adopt(own)


def _adopt(others: Sequence[BaseDatabaseWrapper]) -> None:
    for connection in others:
        connections[connection.alias] = connection


def _close_stale_connections() -> None:
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.close_if_unusable_or_obsolete()
