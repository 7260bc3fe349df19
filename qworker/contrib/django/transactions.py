"""Holds a dispatch back until the `atomic()` blocks around it have committed."""

import contextlib
import dataclasses
import functools
import inspect
import weakref
from collections.abc import Iterator

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from qworker.contrib.django.tables import DjangoTable
from qworker.contrib.statements import POSTGRES_HAS_WRITTEN
from qworker.jobs.pending import Pending, by_app

# Those whose rows are in each connection's outbox. Weak, so that a rollback, which drops their
# callbacks, drops them too.
_deposits = weakref.WeakKeyDictionary[
    BaseDatabaseWrapper, weakref.WeakValueDictionary[int, "Hold"]
]()


class Hold:
    """One dispatch. Its rows go into the last transaction to commit, once the others have."""

    def __init__(
        self, pending: Pending, transactions: list[BaseDatabaseWrapper], *, uses_outbox: bool
    ) -> None:
        self.pending, self._uses_outbox = pending, uses_outbox
        self._uncommitted = transactions

    def begin(self) -> None:
        if self._uses_outbox and len(self._uncommitted) == 1:
            self._deposit(self._uncommitted[0])
        elif self._uses_outbox:
            # Any may be the last, and by then it would be too late to find out that it cannot be.
            for connection in self._uncommitted:
                with self._table_on(connection) as table:
                    table.check_writable()
        for connection in self._uncommitted:
            callback = _Callback(self, connection)
            connection.on_commit(callback)
            # Django skips the callbacks after one that raises, and no row would stand in for it.
            if self._uses_outbox and self._uncommitted[1:] and not is_in_test(connection):
                early = functools.partial(self._note_unless_last, connection)
                connection.run_on_commit.insert(0, (set(connection.savepoint_ids), early, False))

    def note_commit(self, connection: BaseDatabaseWrapper) -> None:
        if connection not in self._uncommitted:
            return
        self._uncommitted = left = [each for each in self._uncommitted if each is not connection]
        if not self._uses_outbox:
            if not left:
                self.pending.send()
        elif not left:
            send_deposits(connection)
        elif len(left) == 1 and self in holds_on(left[0]):
            self._deposit(left[0])

    def _note_unless_last(self, connection: BaseDatabaseWrapper) -> None:
        if self._uncommitted[1:]:
            self.note_commit(connection)

    @contextlib.contextmanager
    def _table_on(self, connection: BaseDatabaseWrapper) -> Iterator[DjangoTable]:
        try:
            yield DjangoTable(self.pending.app_name, connection)
        except Exception:
            # As the ORM does, so that the rest cannot commit without its job.
            for each in self._uncommitted:
                each.needs_rollback = True
            raise

    def _deposit(self, connection: BaseDatabaseWrapper) -> None:
        with self._table_on(connection) as table:
            self.pending.sender.deposit(table, [self.pending])
        _deposits.setdefault(connection, weakref.WeakValueDictionary())[id(self)] = self


@dataclasses.dataclass
class _Callback:
    hold: Hold
    connection: BaseDatabaseWrapper

    def __call__(self) -> None:
        self.hold.note_commit(self.connection)


def holds_on(connection: BaseDatabaseWrapper) -> Iterator[Hold]:
    """Those that its commit would still release, the latest first."""
    for _, callback, _ in () if connection.needs_rollback else reversed(connection.run_on_commit):
        # The test kit wraps it.
        if isinstance(own := inspect.unwrap(callback), _Callback):
            yield own.hold


def open_transactions() -> list[BaseDatabaseWrapper]:
    """Leaves out those whose commit never reaches `on_commit`: the one that TestCase wraps a
    test in, and any with autocommit off."""
    return [
        connection
        for connection in connections.all(initialized_only=True)
        if connection.commit_on_exit and not all(map(is_test_block, connection.atomic_blocks))
    ]


def without_readers(transactions: list[BaseDatabaseWrapper]) -> list[BaseDatabaseWrapper]:
    """A job belongs with the writes. Only Postgres can say that there were none."""
    asked = [each for each in transactions if each.vendor == "postgresql"]
    readers = [each for each in asked if not _has_written(each)] if asked[1:] else []
    return transactions if readers == asked else [e for e in transactions if e not in readers]


def _has_written(connection: BaseDatabaseWrapper) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(POSTGRES_HAS_WRITTEN)
        return bool(cursor.fetchone()[0])


def is_in_test(connection: BaseDatabaseWrapper) -> bool:
    return any(map(is_test_block, connection.atomic_blocks))


def is_test_block(block: object) -> bool:
    return getattr(block, "_from_testcase", False)


def send_deposits(connection: BaseDatabaseWrapper) -> None:
    """All at once, at the first one's callback."""
    holds = list(_deposits.pop(connection, {}).values())
    for pendings in by_app(hold.pending for hold in holds):
        pendings[0].sender.send_committed(DjangoTable(pendings[0].app_name, connection), pendings)
