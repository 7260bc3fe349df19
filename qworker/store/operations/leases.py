"""Leases, and the workers that renew them. Jobs and locks are held under a lease."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from qworker.store.format.workers import WorkerInfo
from qworker.store.operations.request import Argument, Operation, Order, Request, pack

_LEASES_PER_PAGE = 1000


class Enrolment(NamedTuple):
    """Who is to hold a lock or write a workflow: a running job, or else the lease itself."""

    owner: str
    lease: str
    term: int  # in milliseconds, if this request is to create the lease; else 0


class Closing(Struct, omit_defaults=True):
    """The end of a runner. With `clean`, it never started what it still holds."""

    lease: str
    clean: bool = False
    error: str | None = None
    overdue: dict[str, bool] | None = None


class Pulse(Struct):
    """Redis's answer to a beat."""

    now: float
    lost: list[str]  # leases that could not be renewed
    restart: float  # when the last restart was asked for
    rolling: float
    cancels: list[str]  # running jobs that were asked to stop
    backlog: float  # for how long the oldest ready job has waited
    quota: int | None = None


class Beat(Request[Pulse], kw_only=True, omit_defaults=True):
    """A worker's one periodic call: it closes, opens and renews its runners' leases and its own."""

    verb = "beat"
    worker: str
    born: float
    term: int
    info: WorkerInfo | None = None
    open: Sequence[str] = ()
    renew: Sequence[str] = ()
    close: Sequence[Closing] = ()
    quota: int | None = None
    leaving: bool = False
    backlog_of: list[str] | None = None  # queues; an empty list for all
    exchanges: dict[str, int] | None = None  # for each lease, how many have been answered

    def arguments(self) -> Sequence[Argument]:
        return pack(msgspec.structs.replace(self, info=None)), msgspec.json.encode(self.info)

    def read(self, reply: Any) -> Pulse:
        return msgspec.msgpack.decode(reply, type=Pulse)


class RenewLeases(Order):
    """For leases that belong to no runner."""

    verb = "renew"
    leases: Sequence[str]

    def arguments(self) -> Sequence[Argument]:
        return self.leases


class Restart(Request[int]):
    """The reply is how many live workers it reached."""

    verb = "restart"
    is_rolling: bool
    caller: str  # its host and parent process

    def arguments(self) -> Sequence[Argument]:
        return "rolling" if self.is_rolling else "restart", self.caller


class Lease(Struct):
    ends: float
    worker: WorkerInfo | None  # set on a worker's own lease
    seen: float  # when its runner last found nothing to claim
    jobs: list[str]


class Fleet(Struct):
    now: float
    restart: float
    rolling: float
    leases: dict[str, Lease]


class _ListLeases(Request[Fleet]):
    verb = "leases"
    offset: int

    def read(self, reply: Any) -> Fleet:
        now, (restart, rolling), rows = reply
        leases = {
            lease.decode(): Lease(
                float(ends or 0),
                msgspec.json.decode(info or b"null", type=WorkerInfo | None),
                float(seen or now),
                [job_id.decode() for job_id in held],
            )
            for lease, (ends, info, seen), held in rows
        }
        return Fleet(now, float(restart or 0), float(rolling or 0), leases)


def read_fleet() -> Operation[Fleet]:
    leases: dict[str, Lease] = {}
    offset = 0
    while True:
        page = yield from _ListLeases(offset)
        leases |= page.leases
        if len(page.leases) < _LEASES_PER_PAGE:
            return msgspec.structs.replace(page, leases=leases)
        offset += _LEASES_PER_PAGE
