"""Holds a dispatch back until the sessions around it have committed.

Its rows are inserted as the last of them commits. Not earlier, because a dispatch cannot always use
the session's connection: it may be blocking code beside an async session, or one task of several.
"""

import contextlib
import dataclasses
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import UnboundExecutionError
from sqlalchemy.orm import Session, SessionTransaction, SessionTransactionOrigin, object_mapper
from sqlalchemy.util import concurrency

from qworker.contrib.sqlalchemy.connections import in_greenlet, is_autocommit
from qworker.contrib.sqlalchemy.tables import ConnectionTable
from qworker.contrib.sqlalchemy.used import UsedTransactions, present_user
from qworker.contrib.sqlalchemy.writes import Use
from qworker.jobs.pending import Pending, by_app
from qworker.outbox.sending import Await
from qworker.util.logger import own_logger


@dataclasses.dataclass
class _Held:
    pending: Pending
    commits_left: int
    is_inserted: bool = False


@dataclasses.dataclass
class _Ledger:
    """What is known of one transaction or savepoint."""

    held: list[_Held] = dataclasses.field(default_factory=list)
    # `before_commit` does not say which transaction it is for, so it counts for the innermost.
    commits_begun: int = 0
    committer: int | None = None  # the task or thread that has begun them
    is_committed: bool = False
    is_rolled_back: bool = False
    # Only for an outermost one: its connections, and the one that has the rows.
    uses: dict[Connection, Use] = dataclasses.field(default_factory=dict)
    home: Connection | None = None


class Transactions:
    """`table` is the outbox's, if there is one."""

    def __init__(self, kinds: Iterable[type[Session]], table: sqlalchemy.Table | None) -> None:
        self._kinds, self._table = tuple(kinds), table
        self._used = UsedTransactions()
        self._ledgers = weakref.WeakKeyDictionary[SessionTransaction, _Ledger]()
        self._sessions = weakref.WeakKeyDictionary[Connection, weakref.ref[Session]]()
        self._named = weakref.WeakSet[Session]()
        self.is_under_test = False
        for kind in self._kinds:
            # A class also gets the listeners of its bases.
            if not any(issubclass(kind, other) for other in self._kinds if other is not kind):
                event.listen(kind, "after_transaction_create", self._note_use)
                event.listen(kind, "after_attach", self._note_use)
                event.listen(kind, "after_begin", self._note_connection)
                self._listen_for_endings(kind)
        event.listen(Engine, "after_cursor_execute", self._note_statement)

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """For a job, which must not wait for a session of the test or lifespan around it."""
        self._used.forget()
        yield

    def open_sessions(self) -> list[Session]:
        """Those that a dispatch waits for. The ones around a task count only if it has none."""
        for roots in self._used.own(), self._used.all():
            if expecting := list(filter(self._expects_commit, roots)):
                # A job belongs with the writes, and not with a replica that is being read.
                writing = list(filter(self._has_changes, expecting)) if expecting[1:] else []
                return [root.session for root in writing or expecting if root.is_active]
        return []

    def has_async_connection(self) -> bool:
        ledgers = (self._ledgers.get(root) for root in self._used.all())
        return any(each.dialect.is_async for ledger in ledgers if ledger for each in ledger.uses)

    def hold(self, pending: Pending, named: Session | None) -> None:
        """Until the commit of the `named` session, or else of all that are open."""
        if named:
            self._follow(named)
        sessions = [named] if named else self.open_sessions()
        held = _Held(pending, len(sessions))
        for session in sessions:
            self._innermost(session).held.append(held)
            self._insert_if_committing(session, [held])
        if not sessions:  # Another task has just ended them.
            self._send(None, [held])

    def _listen_for_endings(self, target: object) -> None:
        event.listen(target, "before_commit", self._before_commit)
        event.listen(target, "after_commit", self._note_commit)
        event.listen(target, "after_rollback", self._note_rollback)
        event.listen(target, "after_transaction_end", self._settle)

    def _follow(self, session: Session) -> None:
        if not (isinstance(session, self._kinds) or session in self._named):
            self._named.add(session)
            self._listen_for_endings(session)
        if not session.in_transaction():
            session.begin()

    def _expects_commit(self, root: SessionTransaction) -> bool:
        """A read begins a transaction too, such as of `order.id` just after a commit. Nobody
        commits that one, so a job that waited for it would be lost."""
        session, ledger = root.session, self._ledgers.get(root) or _Ledger()
        return bool(
            root.origin is not SessionTransactionOrigin.AUTOBEGIN
            or session.in_nested_transaction()
            or ledger.held
            or ledger.commits_begun
            or self._has_changes(root)
        )

    def _has_changes(self, root: SessionTransaction) -> bool:
        session, ledger = root.session, self._ledgers.get(root) or _Ledger()
        return bool(
            session.new
            or session.deleted
            or any(map(session.is_modified, session.dirty))
            or any(use.awaits_commit() for use in list(ledger.uses.values()))
        )

    def _ledger(self, transaction: SessionTransaction | None) -> _Ledger:
        assert transaction
        return self._ledgers.get(transaction) or self._ledgers.setdefault(transaction, _Ledger())

    def _innermost(self, session: Session) -> _Ledger:
        return self._ledger(session.get_nested_transaction() or session.get_transaction())

    def _note_use(self, session: Session, *_: object) -> None:
        # At every use, because FastAPI may begin a session in another context than the view's.
        if root := session.get_transaction():
            self._used.note(root)

    def _note_connection(self, session: Session, __: object, connection: Connection) -> None:
        self._sessions[connection] = weakref.ref(session)
        uses = self._ledger(root := session.get_transaction()).uses
        if root and connection not in uses:
            # Nothing public says whether the session has opened it, or was bound to it.
            *_, is_its_own = root._connections[connection]
            uses[connection] = Use(connection, is_joined=not is_its_own)

    def _note_statement(
        self, connection: Connection, cursor: Any, statement: str, _: object, context: Any, *__: Any
    ) -> None:
        session = self._sessions[connection]() if connection in self._sessions else None
        if session is not None and (root := session.get_transaction()):
            self._note_use(session)
            if use := self._ledger(root).uses.get(connection):
                use.note_statement(cursor, statement, context)

    def _before_commit(self, session: Session) -> None:
        ledger = self._innermost(session)
        ledger.commits_begun, ledger.committer = ledger.commits_begun + 1, present_user()
        self._insert_if_committing(session, ledger.held)

    def _insert_if_committing(self, session: Session, held: list[_Held]) -> None:
        ledger = self._innermost(session)
        # Another task must not use the connection beside the commit.
        is_committing = ledger.committer == present_user() and session.is_active
        if self._table is None or not is_committing or session.in_nested_transaction():
            return
        due = [each for each in held if each.commits_left == 1 and not each.is_inserted]
        if held:
            ledger.home = ledger.home or self._home_of(session, ledger)
        if due and (home := ledger.home):
            # The rows are then visible at once, so they have to come last.
            if is_autocommit(home) and not session._flushing:
                session.flush()
            self._insert(home, due)

    def _home_of(self, session: Session, ledger: _Ledger) -> Connection | None:
        """The connection that has written; or else the one that a write would go to."""
        assert self._table is not None
        used = list(ledger.uses)
        written = [each for each in used if ledger.uses[each].is_known_to_have_written]
        if written:
            return written[0]
        unflushed = [*session.new, *session.dirty, *session.deleted]
        mapper = object_mapper(unflushed[0]) if unflushed else None
        try:
            return session.connection({"mapper": mapper, "clause": self._table.insert()})
        except UnboundExecutionError:
            return next(iter(used), None)

    def _insert(self, home: Connection, held: list[_Held]) -> None:
        for pendings in by_app(each.pending for each in held):
            with contextlib.closing(self._table_on(home, pendings[0])) as table:
                pendings[0].sender.deposit(table, pendings, _waiter())
        for each in held:
            each.is_inserted = True

    def _table_on(self, connection: Connection, pending: Pending) -> ConnectionTable:
        assert self._table is not None
        return ConnectionTable(pending.app_name, self._table, connection)

    def _note_commit(self, session: Session) -> None:
        # Not sent yet: an error from here would leave the session half closed.
        self._innermost(session).is_committed = True

    def _note_rollback(self, session: Session) -> None:
        self._innermost(session).is_rolled_back = True

    def _settle(self, session: Session, transaction: SessionTransaction) -> None:
        ledger = self._ledgers.pop(transaction, None)
        if not ledger or ledger.is_rolled_back:
            return
        if not ledger.is_committed:
            if ledger.held:
                own_logger().warning(
                    "a session was closed without a commit, so the jobs dispatched in its "
                    "transaction were not sent; commit it, or dispatch with "
                    "using(after_commit=False)"
                )
        elif transaction.nested:
            outer = self._innermost(session)
            outer.held += ledger.held
            if ledger.commits_begun > 1:
                outer.commits_begun += ledger.commits_begun - 1
                outer.committer = ledger.committer
                self._insert_if_committing(session, outer.held)
        else:
            for held in ledger.held:
                held.commits_left -= 1
            self._send(ledger.home, [held for held in ledger.held if not held.commits_left])

    def _send(self, home: Connection | None, held: list[_Held]) -> None:
        wait = _waiter()
        if not home:
            for each in held:
                wait(each.pending.asend()) if wait else each.pending.send()
            return
        # They came during the commit, or waited for another that was under way at the same time.
        self._insert(home, [each for each in held if not each.is_inserted])
        # The rows commit with the transaction that the session has joined, and a relay sends them.
        if home.in_transaction() and not self.is_under_test:
            for each in held:
                for parcel in each.pending.parcels:
                    each.pending.note_left_to_relay(parcel.id)
            return
        for pendings in by_app(each.pending for each in held):
            with contextlib.closing(self._table_on(home, pendings[0])) as table:
                pendings[0].sender.send_committed(table, pendings, wait)


def _waiter() -> Await | None:
    return concurrency.await_only if in_greenlet() else None
