"""Holds a dispatch back until the SQLAlchemy session around it has committed."""

import contextvars
import dataclasses
import sys
import weakref
from typing import Any

from qworker.app import Integration
from qworker.errors import ConfigError, MissingExtra
from qworker.jobs.hooks import Pending
from qworker.util.logger import own_logger

try:
    from sqlalchemy import Connection, Engine, event
    from sqlalchemy.orm import Session, SessionTransaction, SessionTransactionOrigin, sessionmaker
    from sqlalchemy.util import concurrency
except ImportError as error:
    raise MissingExtra("sqlalchemy", error) from error


@dataclasses.dataclass
class _Held:
    pending: Pending
    commits_left: int


@dataclasses.dataclass
class _Ledger:
    """What is known of one transaction or savepoint."""

    held: list[_Held] = dataclasses.field(default_factory=list)
    has_written: bool = False
    is_committed: bool = False
    is_rolled_back: bool = False


class SQLAlchemy(Integration):
    """Follows the sessions of the given factories or classes, sync or async; with none, all."""

    def __init__(self, *factories: object) -> None:
        # The outermost transactions that this thread or task has used. Weak, so that a session
        # which was never closed holds nothing back once it is collected.
        self._used: contextvars.ContextVar[tuple[weakref.ref[SessionTransaction], ...]]
        self._used = contextvars.ContextVar("qworker_transactions", default=())
        self._ledgers = weakref.WeakKeyDictionary[SessionTransaction, _Ledger]()
        self._sessions = weakref.WeakKeyDictionary[Connection, weakref.ref[Session]]()
        for kind in {_session_class(factory) for factory in factories or [Session]}:
            event.listen(kind, "after_transaction_create", self._note_use)
            event.listen(kind, "after_attach", self._note_use)
            event.listen(kind, "after_begin", self._note_connection)
            event.listen(kind, "after_commit", self._note_commit)
            event.listen(kind, "after_rollback", self._note_rollback)
            event.listen(kind, "after_transaction_end", self._settle)
        event.listen(Engine, "before_cursor_execute", self._note_statement, named=True)

    def in_transaction(self) -> bool:
        return bool(self._open_sessions())

    def on_commit(self, pending: Pending) -> None:
        sessions = self._open_sessions()
        held = _Held(pending, len(sessions))
        for session in sessions:
            self._innermost(session).held.append(held)

    def _open_sessions(self) -> list[Session]:
        return [root.session for root in self._active_roots() if self._expects_commit(root)]

    def _active_roots(self) -> list[SessionTransaction]:
        return [root for used in self._used.get() if (root := used()) and root.is_active]

    def _expects_commit(self, root: SessionTransaction) -> bool:
        """A read begins a transaction too, such as of `order.id` just after a commit. Nobody
        commits that one, so a job that waited for it would be lost."""
        session, ledger = root.session, self._ledgers.get(root) or _Ledger()
        return bool(
            root.origin is not SessionTransactionOrigin.AUTOBEGIN
            or session.in_nested_transaction()
            or ledger.has_written
            or ledger.held
            or session.new
            or session.deleted
            or any(map(session.is_modified, session.dirty))
        )

    def _innermost(self, session: Session) -> _Ledger:
        transaction = session.get_nested_transaction() or session.get_transaction()
        assert transaction
        return self._ledgers.setdefault(transaction, _Ledger())

    def _note_use(self, session: Session, *_: object) -> None:
        # At every use, because FastAPI may begin a session in another context than the view's.
        root = session.get_transaction()
        if root and weakref.ref(root) not in self._used.get():
            self._used.set(tuple(map(weakref.ref, (*self._active_roots(), root))))

    def _note_connection(self, session: Session, _: object, connection: Connection) -> None:
        self._sessions[connection] = weakref.ref(session)

    def _note_statement(self, conn: Connection, statement: str, context: Any, **_: Any) -> None:
        session = self._sessions[conn]() if conn in self._sessions else None
        if session is None or not (root := session.get_transaction()):
            return
        self._note_use(session)
        clause = getattr(context, "invoked_statement", None)
        if not (getattr(clause, "is_select", False) or statement.lstrip()[:6].upper() == "SELECT"):
            self._ledgers.setdefault(root, _Ledger()).has_written = True

    def _note_commit(self, session: Session) -> None:
        # Not sent yet: an error from here would leave the session half closed.
        self._innermost(session).is_committed = True

    def _note_rollback(self, session: Session) -> None:
        self._innermost(session).is_rolled_back = True

    def _settle(self, session: Session, transaction: SessionTransaction) -> None:
        ledger = self._ledgers.pop(transaction, None)
        if not ledger or not ledger.held or ledger.is_rolled_back:
            return
        if not ledger.is_committed:
            own_logger().warning(
                "a session was closed without a commit, so the jobs dispatched in its transaction "
                "were not sent; commit it, or dispatch with using(after_commit=False)"
            )
        elif transaction.nested:
            self._innermost(session).held += ledger.held
        else:
            for held in ledger.held:
                held.commits_left -= 1
                if not held.commits_left:
                    _send(held.pending)


def _send(pending: Pending) -> None:
    # An AsyncSession runs in a greenlet, from which its event loop can be awaited.
    if "greenlet" in sys.modules and concurrency.in_greenlet():
        concurrency.await_only(pending.asend())
    else:
        pending.send()


def _session_class(factory: Any) -> type[Session]:
    """The class whose events are those of this factory's sessions."""
    maker = getattr(factory, "session_factory", factory)
    if isinstance(maker, sessionmaker):
        return maker.class_
    if hasattr(getattr(maker, "class_", None), "sync_session_class"):
        # Unlike a sessionmaker, an async one has no class of its own until it is given one.
        base = maker.kw.get("sync_session_class") or maker.class_.sync_session_class
        own = type(base.__name__, (base,), {})
        maker.configure(sync_session_class=own)
        return own
    kind = getattr(maker, "sync_session_class", maker)
    if isinstance(maker, type) and issubclass(kind, Session):
        return kind  # type: ignore[no-any-return]
    raise ConfigError(
        "SQLAlchemy takes a sessionmaker, an async_sessionmaker, a scoped session or a Session "
        f"class, not an object of type {type(factory).__name__}"
    )
