"""Runs the dashboard by itself, behind a token."""

import socket
from collections.abc import Sequence

from qworker.app import App
from qworker.dashboard import Dashboard
from qworker.dashboard.login import TokenLogin
from qworker.errors import MissingExtra, QworkerError
from qworker.store import Store

try:
    import uvicorn
except ImportError as error:
    raise MissingExtra("dashboard", error) from None


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        problem = getattr(error, "strerror", error)
        raise QworkerError(
            f"cannot listen on {host} port {port}: {problem}; choose another --host or --port"
        ) from None
    # asyncio sets this only on sockets that name their protocol; connections inherit it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: App | Store, listener: socket.socket, token: str, hosts: Sequence[str]) -> None:
    dashboard = Dashboard(app, authorize=TokenLogin(token), allowed_hosts=hosts)
    # No access log: the first visit has the token in its URL.
    config = uvicorn.Config(
        dashboard,
        log_level="warning",
        access_log=False,
        ws="none",
        server_header=False,
        loop="asyncio",  # If the app has applied gevent's patches, uvloop would let no thread run.
    )
    uvicorn.Server(config).run([listener])
