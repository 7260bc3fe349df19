"""The server's clock and settings, and the upkeep that belongs to no one caller."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from qworker.store.operations.request import (
    Argument,
    Command,
    Delivery,
    Operation,
    Request,
    command,
)


class Clock(Struct):
    microseconds: int
    restart: float  # when the last plain restart was asked for
    restart_by: str  # the `caller` of that request

    @property
    def now(self) -> float:
        return self.microseconds / 1000


class ReadClock(Request[Clock]):
    verb = "clock"

    def read(self, reply: Any) -> Clock:
        microseconds, (restart, restart_by) = reply
        return Clock(microseconds, float(restart or 0), (restart_by or b"").decode())


class ServerInfo(Struct):
    product: str  # with its version
    eviction_policy: str
    has_append_only_file: bool


class ReadServerInfo(Request[ServerInfo]):
    """Not a script, because some managed services allow INFO only outside one."""

    def commands(self, delivery: Delivery) -> list[Command]:
        return [command(b"INFO")]

    def read(self, reply: Any) -> ServerInfo:
        lines = reply.decode(errors="replace").splitlines()
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        valkey = info.get("valkey_version")
        return ServerInfo(
            f"Valkey {valkey}" if valkey else f"Redis {info.get('redis_version', '')}",
            info.get("maxmemory_policy", "noeviction"),
            info.get("aof_enabled") == "1",
        )


class Tidied(Struct):
    has_more: bool
    reclaimed_jobs: int


class Tidy(Request[Tidied]):
    """Does a share of the upkeep: large workflows, expiry and, if asked, leases that ran out."""

    verb = "tidy"
    reclaims: bool = False

    def arguments(self) -> Sequence[Argument]:
        return (int(self.reclaims),)

    def read(self, reply: Any) -> Tidied:
        has_more, reclaimed = reply
        return Tidied(bool(has_more), reclaimed)


def tidy_up() -> Operation[None]:
    """Does what large workflows have left to do, so that it need not wait for a worker."""
    while (yield from Tidy()).has_more:
        pass


class _AgeKeys(Request[bytes]):
    verb = "travel"
    cursor: bytes
    milliseconds: int


def age_keys(milliseconds: int) -> Operation[None]:
    """For time travel: brings every expiry that much nearer."""
    cursor = yield from _AgeKeys(b"0", milliseconds)
    while cursor != b"0":
        cursor = yield from _AgeKeys(cursor, milliseconds)


def delete_everything() -> Operation[None]:
    """Only for a server that serves tests."""
    return age_keys(-1)
