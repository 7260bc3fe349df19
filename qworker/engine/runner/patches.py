"""Adapts a runner to the monkey patches that its app has applied, or refuses them."""

import asyncio
import contextlib
import sys
import weakref
from typing import Any

from qworker.errors import ConfigError
from qworker.util.threads import follow_gevent

# What the runner's loop and its slots wait with.
_WAITING = ("queue", "select", "selectors", "socket", "threading", "time")


def adapt_to_patches() -> None:
    eventlet = sys.modules.get("eventlet.patcher")
    if eventlet and any(map(eventlet.is_monkey_patched, ("select", "thread"))):
        raise ConfigError(
            "the app calls eventlet.monkey_patch(), under which a worker cannot run; move that "
            "call to the web server's entry point, or use gevent.monkey.patch_all()"
        )
    gevent = sys.modules.get("gevent.monkey")
    # Real threads cannot share gevent's sockets, and greenlets need every wait to yield.
    if not gevent or not any(map(gevent.is_module_patched, ("socket", "threading"))):
        return
    if missing := [name for name in _WAITING if not gevent.is_module_patched(name)]:
        raise ConfigError(
            f"the app applies gevent's patches, but not to {', '.join(missing)}; a worker needs "
            "them all, so first call gevent.monkey.patch_all() without arguments"
        )
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        if not isinstance(loop, asyncio.BaseEventLoop):
            raise ConfigError(
                "the app applies gevent's patches, and its event loop would let no greenlet run; "
                "use asyncio's own loop, not one such as uvloop"
            )
    if _shares_django_connections():
        raise ConfigError(
            "the app calls gevent.monkey.patch_all() after Django was imported, so all jobs would "
            "share one database connection and its transaction; move that call to the top of the "
            "module that creates the App, before anything imports Django"
        )
    follow_gevent()
    _keep_event_loops_apart()


def _shares_django_connections() -> bool:
    """Django keeps them in a thread-local, which has to be gevent's to tell greenlets apart."""
    if "django.db" not in sys.modules or not sys.modules["django.conf"].settings.configured:
        return False
    connections = sys.modules["django.db"].connections
    return (
        sys.modules["gevent"].spawn(lambda: connections["default"]).get() is connections["default"]
    )


def _keep_event_loops_apart() -> None:
    """asyncio notes the running loop and task for the whole thread. A plain job would take them
    for its own, and `asyncio.run` and Django's ORM would refuse to work in it."""
    hub, greenlet = sys.modules["gevent"].get_hub(), sys.modules["greenlet"]
    paused: weakref.WeakKeyDictionary[Any, tuple[Any, Any]] = weakref.WeakKeyDictionary()

    def on_switch(event: str, greenlets: tuple[Any, Any]) -> None:
        origin, target = greenlets
        # Other switches, such as SQLAlchemy's, stay within one coroutine.
        if origin is hub:
            loop, task = paused.pop(target, (None, None))
            asyncio._set_running_loop(loop)
            if task:
                asyncio._enter_task(loop, task)
        elif target is hub and (loop := asyncio._get_running_loop()):
            if task := asyncio.current_task(loop):
                asyncio._leave_task(loop, task)
            paused[origin] = loop, task
            asyncio._set_running_loop(None)
        if earlier:
            earlier(event, greenlets)

    earlier = greenlet.settrace(on_switch)
