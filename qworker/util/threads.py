"""Starts threads, and reaches the main one, also in a runner whose app uses gevent's patches.

The app's threads are then greenlets that share the main thread, and its sockets work only there.
"""

import _thread
import contextvars
import sys
import threading
from collections.abc import Callable
from typing import Any

# Taken before the app is imported, which may replace them.
_start_native = _thread.start_new_thread
native_lock = _thread.allocate_lock
MAIN_THREAD = threading.main_thread().ident or 0

_gevent: Any = None
_hub: Any = None


def follow_gevent() -> None:
    """Call it on the main thread, once threads have become greenlets."""
    global _gevent, _hub
    _gevent = sys.modules["gevent"]
    _hub = _gevent.get_hub()


def has_greenlets() -> bool:
    return _hub is not None


def is_before_uwsgi_fork() -> bool:
    """Whether uWSGI is loading the app in the process that it will fork. No thread may linger then.

    Its children keep the frames of every thread, and their garbage collector can crash on those.
    """
    worker_id = getattr(sys.modules.get("uwsgi"), "worker_id", None)
    return worker_id is not None and worker_id() == 0


def start_native_thread(function: Callable[[], object]) -> None:
    """It runs even while a greenlet does not yield, and must run no code of the app's.

    `threading` does not know of it: gevent mends the import's locks only if it finds one thread.
    """
    _start_native(function, ())


def start_app_thread(function: Callable[..., object], *args: object) -> None:
    """For the app's code, from any thread."""
    if _hub:
        _hub.loop.run_callback_threadsafe(_gevent.spawn, function, *args)
    else:
        threading.Thread(target=function, args=args, daemon=True).start()


def call_in_main(function: Callable[[], object]) -> None:
    """For a signal handler: what `function` raises goes to the main greenlet, even as it waits."""
    if not _hub or _gevent.getcurrent() is _hub.parent:
        function()
    else:
        _hub.loop.run_callback_threadsafe(_throw_into, _hub.parent, function)


def _throw_into(greenlet: Any, function: Callable[[], object]) -> None:
    try:
        (greenlet.gr_context or contextvars.Context()).copy().run(function)
    except BaseException as error:
        greenlet.throw(error)
