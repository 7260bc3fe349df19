"""Sends one request until it is answered: finds the primary, retries, and translates errors.

A conversation yields what it waits for, and a driver does the waiting.
"""

import contextlib
import math
import os
import re
import time
from typing import Any, NamedTuple

from hiredis import ReplyError

from qworker.errors import ConfigError, StoreError, StoreFull, StoreUnavailable
from qworker.store.connection import Connection, Conversation, Receipt, drive
from qworker.store.scripts import Script, assemble, namespace
from qworker.store.url import Address, Endpoint

# ASK is not followed: while a slot moves, a script would see only some of its keys.
_PASSING = (
    *("ASK", "BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "MISCONF", "MOVED", "NOREPLICAS"),
    *("READONLY", "TRYAGAIN", "UNBLOCKED", "ERR max number of clients"),
)
_WRONG_LOGIN = ("NOAUTH", "WRONGPASS", "ERR AUTH")
_REFUSED_CERTIFICATE = re.compile("ALERT_.*(CERTIFICATE|UNKNOWN_CA|DECRYPT_ERROR)")
_MOST_IDLE = 64
_SENTINEL_INTERVAL = 1.0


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
        self._next_sentinel_check = 0 if endpoint.sentinel_service else math.inf
        self._pid = os.getpid()

    def shift_clock(self, milliseconds: int) -> None:
        self._clock_offset += milliseconds
        self._scripts = {}

    def call(self, request: tuple[Any, ...], patience: float) -> Any:
        """Blocks. A request that succeeds at once is spared the cost of a conversation."""
        script, began = self._scripts.get(request[0]), time.monotonic()
        connection = script and began < self._next_sentinel_check and self._take_idle()
        if not (script and connection):
            return drive(self.talk(request, patience))
        receipt = connection.new_receipt() if script.once else ()
        try:
            reply = connection.call(
                b"EVALSHA", script.sha, b"1", self._slot_key, *request[1:], *receipt
            )
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError | ReplyError):
                raise
            if not str(error).startswith("NOSCRIPT"):
                self._recover(error)
        else:
            self._put_back(connection)
            return reply
        return drive(self.talk(request, patience - (time.monotonic() - began), receipt, failures=1))

    def talk(
        self, request: tuple[Any, ...], patience: float, receipt: Receipt = (), failures: int = 0
    ) -> Conversation:
        """Runs the verb `request[0]`, trying again for up to `patience` seconds."""
        verb = request[0]
        script = self._scripts.get(verb)
        if script is None:
            script = self._scripts[verb] = assemble(verb, self._app_name, self._clock_offset)
        began, was_moved = time.monotonic(), False
        while True:
            try:
                if began > self._next_sentinel_check:
                    yield self._follow_sentinels
                connection = self._take_idle() or (yield self.connect)
                if script.once and not receipt:
                    receipt = connection.new_receipt()
                arguments = (b"1", self._slot_key, *request[1:], *receipt)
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
                if not was_moved and (was_moved := str(error).startswith("MOVED")):
                    continue
                failures += 1
                # The first retry is free: an idle connection may simply have been closed.
                if failures > 1 and time.monotonic() - began >= patience:
                    raise self._unavailable(error) from None
            if failures > 1:
                yield min(0.01 * 2 ** min(failures, 10), 0.5)

    def command(self, request: list[Any]) -> tuple[Any, ...]:
        """For a verb that needs no receipt, and has run before."""
        return (b"EVALSHA", self._scripts[request[0]].sha, b"1", self._slot_key, *request[1:])

    def block(self, wait: Wait) -> Conversation:
        try:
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
        except (OSError, ReplyError) as error:
            # A failure needs no handling: the caller's next request meets it too.
            _raise_if_foreign(error)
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

    def leads_to_primary(self, connection: Connection) -> bool:
        return self._primary in (None, connection.address)

    def _take_idle(self) -> Connection | None:
        # Compared here, since uWSGI forks without running Python's fork hooks.
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _put_back(self, connection: Connection) -> None:
        if len(self._idle) < _MOST_IDLE and (
            not self._primary or self.leads_to_primary(connection)
        ):
            self._idle.append(connection)

    def _ask_sentinels(self) -> Address:
        options, service = self.endpoint.options, self.endpoint.sentinel_service
        problem: Exception = ConnectionError(f"no sentinel knows the service {service!r}")
        is_reached = False
        for seed in list(self._seeds):
            try:
                sentinel = Connection(self.endpoint, seed)
                sentinel.log_in(options.get("sentinel_username"), options.get("sentinel_password"))
                found = sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
            except (OSError, ReplyError) as error:
                if str(error).startswith(_WRONG_LOGIN):
                    is_reached = True
                    problem = ConfigError(
                        f"a sentinel of {self.endpoint} refused the login; "
                        "check sentinel_username and sentinel_password in the URL"
                    )
                elif not is_reached:
                    problem = ConnectionError(f"no sentinel answers: {_reason(error)}")
                continue
            is_reached = True
            if found:
                self._seeds = [seed, *(other for other in self._seeds if other != seed)]
                return found[0].decode(), int(found[1])
        raise problem

    def _follow_sentinels(self) -> None:
        """A replaced primary takes writes for some seconds more, and then loses them."""
        began = time.monotonic()
        self._next_sentinel_check = began + _SENTINEL_INTERVAL
        with contextlib.suppress(ConnectionError, ConfigError):
            if (primary := self._ask_sentinels()) != self._primary:
                self._primary = primary
                self.disconnect()
        # Sentinels that have gone silent must not hold up every request to a healthy primary.
        self._next_sentinel_check += 10 * (time.monotonic() - began)

    def _recover(self, error: Exception) -> None:
        """Prepares another try, or raises if none can help."""
        _raise_if_foreign(error)
        text = str(error)
        if isinstance(error, OSError) and _REFUSED_CERTIFICATE.search(text):
            raise ConfigError(
                f"Redis at {self.endpoint} wants a client certificate that it trusts; "
                "name one with ssl_certfile and ssl_keyfile in the URL"
            ) from None
        if isinstance(error, ReplyError) and not text.startswith(_PASSING):
            raise self._refusal(text) from None
        self.disconnect()
        if text.startswith("MOVED"):
            host, _, port = text.split()[2].rpartition(":")
            self._primary = host or (self._primary or self._seeds[0])[0], int(port)
        else:
            # Another sentinel or node may know better.
            seeds = self._seeds
            self._primary, self._seeds = None, [*seeds[1:], seeds[0]]

    def _refusal(self, text: str) -> Exception:
        where = f"Redis at {self.endpoint}"
        if text.startswith("OOM"):
            return StoreFull(
                f"{where} is at its memory limit and took nothing; "
                "let the workers drain it, or raise its maxmemory"
            )
        if text.startswith(_WRONG_LOGIN):
            return ConfigError(
                f"{where} refused the login; check the user and password in the URL "
                "(redis://user:password@host:port)"
            )
        if text.startswith("NOPERM") or "ACL failure" in text or "user executing" in text:
            return ConfigError(f"the user lacks a permission on {where}: {text}")
        if text.startswith(("ERR DB index", "ERR SELECT")):
            return ConfigError(f"{where} has no database {self.endpoint.db}; use 0 in the URL")
        # Not quoted, because it repeats the arguments.
        if text.startswith("ERR unknown command"):
            return ConfigError(
                f"{where} lacks a command that qworker needs; "
                "if it is a Sentinel, start the URL with redis+sentinel://"
            )
        if "near '#'" in text:
            return ConfigError(f"{where} is too old; qworker needs Redis 7.0 or Valkey")
        return StoreError(f"{where} refused a request: {text}")

    def _unavailable(self, error: Exception) -> StoreUnavailable:
        where = f"Redis at {self.endpoint}"
        if isinstance(error, ReplyError):
            return StoreUnavailable(f"{where} takes no requests at present: {error}")
        fix = "check that it runs, and the URL"
        if isinstance(error, ConnectionResetError) and not self.endpoint.tls:
            fix += ", which starts with rediss:// if it uses TLS"
        return StoreUnavailable(self._advice or f"cannot reach {where} ({_reason(error)}); {fix}")


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _raise_if_foreign(error: Exception) -> None:
    """The application's signal handler may raise TimeoutError, which is an OSError."""
    if isinstance(error, TimeoutError) and error.errno is None:
        raise error
