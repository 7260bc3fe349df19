"""Remembers which outermost transactions each thread or task has used."""

import asyncio
import contextvars
import threading
import weakref
from typing import NamedTuple

from sqlalchemy.orm import SessionTransaction


class _Entry(NamedTuple):
    # Weak, so that a session which was never closed holds nothing back once it is collected.
    root: weakref.ref[SessionTransaction]
    user: int


class UsedTransactions:
    """A task, or a call in `to_thread`, inherits those of the code that has started it."""

    def __init__(self) -> None:
        self._entries = contextvars.ContextVar[tuple[_Entry, ...]]("qworker_used", default=())

    def note(self, root: SessionTransaction) -> None:
        entry, entries = _Entry(weakref.ref(root), present_user()), self._entries.get()
        if entry not in entries:
            others = (each for each in entries if _active(each) not in (None, root))
            self._entries.set((*others, entry))

    def forget(self) -> None:
        self._entries.set(())

    def all(self) -> list[SessionTransaction]:
        return [root for each in self._entries.get() if (root := _active(each))]

    def own(self) -> list[SessionTransaction]:
        own = (each for each in self._entries.get() if each.user == present_user())
        return [root for each in own if (root := _active(each))]


def _active(entry: _Entry) -> SessionTransaction | None:
    root = entry.root()
    return root if root and root.is_active else None


def present_user() -> int:
    """Stands for this task, or outside one for this thread."""
    return id(asyncio.current_task()) if asyncio._get_running_loop() else threading.get_ident()
