"""Sends one request until it is answered: finds the primary, retries, and translates errors.

Nothing here blocks. A conversation yields what it waits for, and a driver does the waiting.
"""

import contextlib
import os
import time
import weakref
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from hiredis import ReplyError

from qworker.errors import ConfigError, StoreError, StoreFull, StoreUnavailable
from qworker.store.connection import Connection, Readiness
from qworker.store.scripts import Script, assemble, namespace
from qworker.store.url import Address, Endpoint

# A socket to wait for, seconds to sleep, or a blocking function whose result is sent back.
Step = Readiness | float | Callable[[], Any]
Conversation = Generator[Step, Any, Any]

# ASK is not followed: while a slot moves, a script would see only some of its keys.
_PASSING = (
    *("ASK", "BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "MOVED", "NOREPLICAS"),
    *("READONLY", "TRYAGAIN", "UNBLOCKED", "ERR max number of clients"),
)
_MOST_IDLE = 64
_SENTINEL_INTERVAL = 1.0

_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()


class Wait(NamedTuple):
    """A request to block until `key` is signalled. It may end early."""

    key: bytes
    seconds: float


class Client:
    def __init__(self, app_name: str, endpoint: Endpoint, advice: str = "") -> None:
        self.endpoint = endpoint
        self._app_name, self._advice = app_name, advice
        # Routes a script in a Cluster. It never exists.
        self._slot_key = (namespace(app_name) + "slot").encode()
        self._scripts: dict[str, Script] = {}
        self._clock_offset = 0
        self._idle: list[Connection] = []
        self._seeds = list(endpoint.addresses)
        self._primary: Address | None = None
        self._next_sentinel_check = 0.0
        _clients.add(self)

    def shift_clock(self, milliseconds: int) -> None:
        self._clock_offset += milliseconds
        self._scripts = {}

    def talk(self, request: tuple[Any, ...], patience: float) -> Conversation:
        """Runs the verb `request[0]`, trying again for up to `patience` seconds."""
        verb = request[0]
        script = self._scripts.get(verb)
        if script is None:
            script = self._scripts[verb] = assemble(verb, self._app_name, self._clock_offset)
        arguments, needs_receipt = (b"1", self._slot_key, *request[1:]), script.once
        began, failures = time.monotonic(), 0
        while True:
            try:
                if self.endpoint.sentinel_service and began > self._next_sentinel_check:
                    yield self._follow_sentinels
                connection = self._take_idle() or (yield self.connect)
                if needs_receipt:
                    connection.requests += 1
                    arguments += (connection.id, connection.requests)
                    needs_receipt = False
                try:
                    reply = yield from connection.ask((b"EVALSHA", script.sha, *arguments))
                    if type(reply) is ReplyError and str(reply).startswith("NOSCRIPT"):
                        reply = yield from connection.ask((b"EVAL", script.source, *arguments))
                    if type(reply) is ReplyError:
                        raise reply
                except BaseException:
                    # Its reply may still come, and must not be taken for the next request's.
                    connection.close()
                    raise
                self._put_back(connection)
                return reply
            except (OSError, ReplyError) as error:
                self._recover(error)
                failures += 1
                # The first retry is free: an idle connection may simply have been closed.
                if failures > 1 and time.monotonic() - began >= patience:
                    raise self._unavailable(error) from None
            if failures > 1:
                yield min(0.01 * 2 ** min(failures, 10), 0.5)

    def block(self, wait: Wait) -> Conversation:
        # A failure needs no handling: the caller's next request meets it too.
        with contextlib.suppress(OSError, ReplyError):
            connection = self._take_idle() or (yield self.connect)
            try:
                command = (b"BZPOPMIN", wait.key, f"{max(wait.seconds, 0.01):.3f}")
                reply = yield from connection.ask(command, wait.seconds)
            except BaseException:
                connection.close()
                raise
            self._put_back(connection)
            if type(reply) is not ReplyError:
                return
        yield min(wait.seconds, 0.05)

    def connect(self) -> Connection:
        if self.endpoint.sentinel_service and not self._primary:
            self._primary = self._ask_sentinels()
        connection = Connection(self.endpoint, self._primary or self._seeds[0])
        options = self.endpoint.options
        connection.log_in(options.get("username"), options.get("password"))
        if self.endpoint.db:
            connection.call("SELECT", self.endpoint.db)
        return connection

    def disconnect(self) -> None:
        self._idle = []

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _put_back(self, connection: Connection) -> None:
        if len(self._idle) < _MOST_IDLE and self._primary in (None, connection.address):
            self._idle.append(connection)

    def _ask_sentinels(self) -> Address:
        options, service = self.endpoint.options, self.endpoint.sentinel_service
        problem = f"no sentinel knows the service {service!r}"
        for seed in list(self._seeds):
            try:
                sentinel = Connection(self.endpoint, seed)
                sentinel.log_in(options.get("sentinel_username"), options.get("sentinel_password"))
                found = sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
            except (OSError, ReplyError) as error:
                problem = f"no sentinel answers ({error})"
                continue
            if found:
                self._seeds = [seed, *(other for other in self._seeds if other != seed)]
                return found[0].decode(), int(found[1])
        raise ConnectionError(problem)

    def _follow_sentinels(self) -> None:
        """A replaced primary takes writes for some seconds more, and then loses them."""
        with contextlib.suppress(ConnectionError):
            if (primary := self._ask_sentinels()) != self._primary:
                self._primary = primary
                self.disconnect()
        self._next_sentinel_check = time.monotonic() + _SENTINEL_INTERVAL

    def _recover(self, error: Exception) -> None:
        """Prepares another try, or raises if none can help."""
        text = str(error)
        if isinstance(error, ReplyError) and not text.startswith(_PASSING):
            raise self._refusal(text) from None
        self.disconnect()
        if text.startswith("MOVED"):
            host, _, port = text.split()[2].rpartition(":")
            self._primary = host or (self._primary or self._seeds[0])[0], int(port)
        elif self._primary:
            self._primary = None
        else:
            self._seeds = [*self._seeds[1:], self._seeds[0]]

    def _refusal(self, text: str) -> Exception:
        where = f"Redis at {self.endpoint}"
        if text.startswith("OOM"):
            return StoreFull(
                f"{where} is at its memory limit and took nothing; "
                "let the workers drain it, or raise its maxmemory"
            )
        if text.startswith(("NOAUTH", "WRONGPASS", "ERR AUTH")):
            return ConfigError(
                f"{where} refused the login; check the user and password in the URL "
                "(redis://user:password@host:port)"
            )
        if text.startswith("NOPERM") or "ACL failure" in text or "user executing" in text:
            return ConfigError(f"the user lacks a permission on {where}: {text}")
        if text.startswith(("ERR DB index", "ERR SELECT")):
            return ConfigError(f"{where} has no database {self.endpoint.db}; use 0 in the URL")
        if "near '#'" in text:
            return ConfigError(f"{where} is too old; qworker needs Redis 7.0 or Valkey")
        return StoreError(f"{where} refused a request: {text}")

    def _unavailable(self, error: Exception) -> StoreUnavailable:
        reason = getattr(error, "strerror", None) or error
        return StoreUnavailable(
            self._advice
            or f"cannot reach Redis at {self.endpoint} ({reason}); check that it runs, and the URL"
        )


def _leave_the_parents_sockets() -> None:
    for client in _clients:
        client.disconnect()


os.register_at_fork(after_in_child=_leave_the_parents_sockets)
