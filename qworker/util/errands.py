"""Puts a time limit on a call that has none, by making it on another thread.

Not on a ThreadPoolExecutor, which does not survive a fork, and whose threads hold up an exit.
"""

import _thread
import collections
import contextlib
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

from qworker.util.threads import is_before_uwsgi_fork

# Seconds for which a thread waits for another call, since starting one takes longer than many do.
_IDLE_LIFE = 1

type _Inbox = queue.SimpleQueue[tuple[Callable[[], Any], queue.SimpleQueue[Any]]]
# By process id, since uWSGI forks without running Python's fork hooks.
_idle: dict[int, list[_Inbox]] = collections.defaultdict(list)


def call_within[T](seconds: float, function: Callable[[], T]) -> T:
    """Raises TimeoutError if `function` takes longer. It then goes on, and nobody hears its end."""
    endings: queue.SimpleQueue[tuple[T, BaseException | None]] = queue.SimpleQueue()
    if is_before_uwsgi_fork():
        thread = threading.Thread(target=lambda: endings.put(_ending_of(function)), daemon=True)
        thread.start()
        thread.join(seconds)
        seconds = 0
    else:
        _idle_inbox().put((function, endings))
    try:
        value, error = endings.get(timeout=seconds)
    except queue.Empty:
        raise TimeoutError from None
    if error:
        raise error
    return value


def _idle_inbox() -> _Inbox:
    idle = _idle[os.getpid()]
    try:
        return idle.pop()
    except IndexError:
        inbox: _Inbox = queue.SimpleQueue()
        # Under gevent it lives on through a fork, which a threading.Thread would complain of.
        _thread.start_new_thread(_serve, (inbox, idle))
        return inbox


def _ending_of(function: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    try:
        return function(), None
    except BaseException as error:
        return None, error


def _serve(inbox: _Inbox, idle: list[_Inbox]) -> None:
    while True:
        try:
            function, endings = inbox.get(timeout=_IDLE_LIFE)
        except queue.Empty:
            with contextlib.suppress(ValueError):  # A caller has just taken it.
                return idle.remove(inbox)
            continue
        ending = _ending_of(function)
        idle.append(inbox)
        endings.put(ending)
