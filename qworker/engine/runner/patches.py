"""Adapts a runner to the monkey patches that its app has applied, or refuses them."""

import sys

from qworker.errors import ConfigError
from qworker.util.threads import follow_gevent

# What the runner's loop and its slots wait with.
_WAITING = ("queue", "select", "selectors", "socket", "threading", "time")


def adapt_to_patches() -> None:
    eventlet = sys.modules.get("eventlet.patcher")
    if eventlet and eventlet.already_patched:
        raise ConfigError(
            "the app calls eventlet.monkey_patch(), under which a worker cannot run; move that "
            "call to the web server's entry point, or use gevent.monkey.patch_all()"
        )
    gevent = sys.modules.get("gevent.monkey")
    if not gevent or not gevent.is_module_patched("threading"):
        return
    if missing := [name for name in _WAITING if not gevent.is_module_patched(name)]:
        raise ConfigError(
            f"the app has gevent patch threads but not {', '.join(missing)}, so one wait would "
            "stop them all; call gevent.monkey.patch_all() without arguments"
        )
    follow_gevent()
