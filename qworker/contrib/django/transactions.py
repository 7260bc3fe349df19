"""Holds a dispatch back until the `atomic()` blocks around it have committed."""

import collections
import dataclasses
import inspect
import weakref
from collections.abc import Iterator

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from qworker.contrib.django.tables import DjangoTable
from qworker.jobs.pending import Pending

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
        for connection in self._uncommitted:
            connection.on_commit(_Callback(self, connection))

    def note_commit(self, connection: BaseDatabaseWrapper) -> None:
        self._uncommitted = left = [each for each in self._uncommitted if each is not connection]
        if not self._uses_outbox:
            if not left:
                self.pending.send()
        elif not left:
            _send_deposits(connection)
        elif len(left) == 1 and self in holds_on(left[0]):
            self._deposit(left[0])

    def _deposit(self, connection: BaseDatabaseWrapper) -> None:
        try:
            DjangoTable(self.pending.app_name, connection).insert(self.pending.rows)
        except Exception:
            # As the ORM does, so that the rest cannot commit without its job.
            connection.needs_rollback = True
            raise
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


def is_test_block(block: object) -> bool:
    return getattr(block, "_from_testcase", False)


def _send_deposits(connection: BaseDatabaseWrapper) -> None:
    """All at once, at the first one's callback."""
    by_sender = collections.defaultdict(list)
    for hold in list(_deposits.pop(connection, {}).values()):
        by_sender[hold.pending.sender].append(hold.pending)
    for sender, pendings in by_sender.items():
        sender.send_committed(DjangoTable(pendings[0].app_name, connection), pendings)
