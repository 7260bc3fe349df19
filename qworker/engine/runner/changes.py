"""Undoes the changes that a job makes to its whole process, before they can fail another job.

The functions that make them are wrapped, because only then is it known who made a change. One that
is made outside a job, or by a module as it is imported, is meant to last.
"""

import functools
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any, NamedTuple

from qworker.engine.runner.run import Run
from qworker.jobs.running import running

Undo = Callable[[], object]


class _Change(NamedTuple):
    undo: Undo  # back to how it was before the first of the jobs
    runs: set[Run]  # the jobs that have made it


class Changes:
    def __init__(self) -> None:
        self.pending: dict[Hashable, _Change] = {}
        self.has_failed = False  # something could not be undone
        self._lock = threading.RLock()
        self._variables: frozenset[bytes] = frozenset()

    def watch(self) -> None:
        """Call it before the app is imported, which may keep its own names for the functions."""
        for name in ("chdir", "fchdir"):
            self._wrap(os, name, lambda *_: ("directory", _undo_directory()))
        for name in ("putenv", "unsetenv"):
            self._wrap(os, name, self._variable)
        for name in ("alarm", "setitimer"):
            self._wrap(signal, name, lambda *_: ("alarm", _undo_alarm()))
        self._wrap(signal, "signal", _handler)
        self._wrap(os, "umask", lambda *_: ("umask", None))
        self._wrap(socket, "setdefaulttimeout", lambda *_: ("timeout", _undo_socket_timeout()))
        self._wrap(sys, "setrecursionlimit", _recursion_limit)
        os.register_at_fork(after_in_child=self._forget)

    def protect_variables(self) -> None:
        """Those that exist now. Any other replaces nothing, and a job may mean it to last."""
        self._variables = frozenset(os.environb)

    def undo_ended(self) -> None:
        """Each change stays for as long as a job that has made it still runs."""
        with self._lock:
            for key, change in list(self.pending.items()):
                if all(run.has_ended for run in change.runs):
                    try:
                        change.undo()
                    except (OSError, ValueError, RecursionError):
                        self.has_failed = True
                    self.pending.pop(key, None)

    def _wrap(
        self, module: Any, name: str, describe: Callable[..., tuple[Hashable, Undo | None]]
    ) -> None:
        original = getattr(module, name)

        @functools.wraps(original)
        def change(*args: Any, **keywords: Any) -> Any:
            with self._lock:
                key, undo = describe(*args, *keywords.values())
                before = original(*args, **keywords)
                run = running.get(None)
                if key is None:
                    return before
                if isinstance(run, Run) and not (run.has_ended or _is_importing()):
                    first = _Change(undo or functools.partial(original, before), set())
                    runs = self.pending.setdefault(key, first).runs
                    runs -= {each for each in runs if each.has_ended}
                    runs.add(run)
                else:
                    self.pending.pop(key, None)
                return before

        setattr(module, name, change)

    def _variable(self, name: Any, *_: object) -> tuple[Hashable, Undo | None]:
        # `os.environ` calls these before it notes the new value itself.
        key = os.fsencode(name)
        value = os.environb.get(key)
        if key not in self._variables or value is None:
            return None, None

        def undo() -> None:
            os.environb[key] = value
            time.tzset()

        return key, undo

    def _forget(self) -> None:
        self.pending, self._lock = {}, threading.RLock()


def _undo_directory() -> Undo:
    try:
        directory = os.getcwd()
    except OSError:
        directory = "/"  # It has been deleted, as an old release may be.
    return lambda: os.chdir(directory)


def _undo_alarm() -> Undo:
    timer = signal.getitimer(signal.ITIMER_REAL)
    return lambda: signal.setitimer(signal.ITIMER_REAL, *timer)


def _undo_socket_timeout() -> Undo:
    timeout = socket.getdefaulttimeout()
    return lambda: socket.setdefaulttimeout(timeout)


def _handler(number: int, *_: object) -> tuple[Hashable, Undo]:
    handler = signal.getsignal(number)
    return int(number), lambda: signal.signal(
        number, signal.SIG_DFL if handler is None else handler
    )


def _recursion_limit(*_: object) -> tuple[Hashable, Undo]:
    """A higher one harms nobody, so it stays."""
    limit = sys.getrecursionlimit()
    return "recursion", lambda: sys.setrecursionlimit(max(limit, sys.getrecursionlimit()))


def _is_importing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return frame is not None
