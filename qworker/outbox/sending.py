"""Moves committed rows from an outbox to Redis, so that each is admitted exactly once.

A sender reads a row, has Redis admit it, and deletes it. It may die between any two of those, and
the row's producer and a relay may both be at it. Two things in Redis make that safe:

- A *stamp* says that a row has been admitted, so sending it again does nothing. A relay deletes the
  stamp once it has seen that the row is gone.
- The *fence* is a number that a sender must know from before it saw its rows. It moves whenever a
  stamp goes that another sender could still need. So a sender that was held up, or a request that
  arrives late, is refused; the sender then looks again, and finds the row gone.

A producer also sends the older rows that have one of its ordered keys, so that it passes none.

No database lock is held while a row is sent, and no clock has to be right.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Protocol

from qworker.errors import QworkerError, StoreError, StoreUnavailable
from qworker.events import Bus, JobQueued
from qworker.outbox.table import Table
from qworker.store import Store
from qworker.store.format.outbox import Parcel, Row, as_of_its_dispatch, stem_of
from qworker.store.operations.dispatch import CHUNK_JOBS
from qworker.store.operations.outbox import Admit, Admitted, Remark, Reserve, first_admission
from qworker.store.operations.request import Request
from qworker.store.operations.server import Tidy
from qworker.store.transport.opening import preload_redis_py
from qworker.util.errands import call_within
from qworker.util.logger import own_logger

# Seconds for which a commit waits for an answer from Redis, and for which the commits after one
# that has waited in vain leave their rows to the relay.
_COMMIT_WAIT = 0.7
_REST = 1.0
_MOST_LOOKS = 5
# How many older rows a producer looks through for its ordered keys.
_MOST_EARLIER = 200

Call = Callable[[Request[Any]], Any]
# For blocking code that an event loop drives, as SQLAlchemy's is: awaits something on that loop.
Await = Callable[[Awaitable[Any]], Any]


class Deposit(Protocol):
    """The rows of one dispatch."""

    adder: str | None  # the running job that adds them to a batch

    @property
    def rows(self) -> list[Row]: ...

    def note_duplicate(self, own_id: str, original: str) -> None: ...

    def note_left_to_relay(self, own_id: str) -> None: ...


class FenceMoved(Exception):
    def __init__(self, fence: str) -> None:
        self.fence = fence


class Sender:
    """One for each app."""

    def __init__(self, store: Store, events: Bus) -> None:
        self._store, self._events = store, events
        self._fence, self._rests_until, self._last_trouble = "", -math.inf, ""
        # False where a commit waits for Redis as any other call does: in a runner, and in a test.
        self.is_hurried = True
        # True in a runner of an app with an outbox: a relay is then sure to look at what is left.
        self.has_relay = False

    def deposit(self, table: Table, deposits: Sequence[Deposit], wait: Await | None = None) -> None:
        """For the producer, within its transaction."""
        table.insert([row for deposit in deposits for row in deposit.rows])
        for deposit in deposits:
            # The job may end before the rows are sent, and the batch must not end with it.
            if deposit.adder and self.has_relay:
                last = deposit.rows[-1]
                self._caller(wait)(Reserve(last.id, last.home, last.parcel.id, deposit.adder))

    def send_committed(
        self, table: Table, deposits: Sequence[Deposit], wait: Await | None = None
    ) -> None:
        """For the producer, just after the commit. It raises no error, since the rows are safe."""
        unsent = {row.id: (row, deposit) for deposit in deposits for row in deposit.rows}
        try:
            if not self.is_hurried or time.monotonic() >= self._rests_until:
                self._send_own(table, unsent, self._caller(wait))
                self._last_trouble = ""
        except Exception as error:
            self._tell(str(error) if isinstance(error, QworkerError) else table.explain(error))
        for row, deposit in unsent.values():
            deposit.note_left_to_relay(row.parcel.id)

    def send(
        self, table: Table, rows: Sequence[Row], fence: str, call: Call, *, is_shared: bool
    ) -> Iterator[tuple[Row, str]]:
        """The rows must have been seen after `fence` was learnt. Yields each that is admitted, with
        the job that has made it a duplicate, if any. Raises FenceMoved. With `is_shared`, other
        producers may be sending them too."""
        done, stopped = 0, ""
        while done < len(rows):
            if stem_of(rows[done].id) == stopped:
                done += 1
                continue
            request = first_admission(rows[done : done + CHUNK_JOBS], fence, is_shared)
            reply = _reply_to(request, call)
            if reply.is_stale:
                raise FenceMoved(reply.fence)
            done += len(request.rows)
            remarks = [(row, reply.remarks.get(row.id) or Remark()) for row in request.rows]
            yield from ((row, remark.original) for row, remark in remarks if not remark.error)
            self._announce([row for row, remark in remarks if remark == Remark()])
            table.delete([row.id for row, remark in remarks if not remark.error])
            for row, remark in remarks:
                if remark.error:
                    set_aside(table, row.id, remark.error)
                    stopped = stem_of(row.id)
            while reply.is_untidy and call(Tidy()).has_more:
                pass

    def _send_own(self, table: Table, unsent: dict[str, tuple[Row, Deposit]], call: Call) -> None:
        """Takes each row out of `unsent` as it is admitted. Sending it again would not be safe,
        since a stamp that is not shared goes without moving the fence."""
        fence = self._fence
        for _ in range(_MOST_LOOKS):
            # This also finds rows that were rolled back without the integration's knowing.
            for gone in unsent.keys() - table.existing(list(unsent)):
                del unsent[gone]
            rows = [row for row, _ in unsent.values()]
            keys = {key for row in rows for key in row.parcel.ordered_keys()}
            if (earlier := _rows_to_go_first(table, rows, keys) if keys else []) is None:
                return None
            try:
                sent = self.send(table, earlier + rows, fence, call, is_shared=bool(keys))
                for row, original in sent:
                    _, deposit = unsent.pop(row.id, (row, None))
                    if deposit and original:
                        deposit.note_duplicate(row.parcel.id, original)
                return unsent.clear()  # The rest are set aside.
            except FenceMoved as moved:
                fence = self._fence = moved.fence

    def _tell(self, trouble: str) -> None:
        if trouble != self._last_trouble:
            _log("warning", "committed jobs wait in the outbox for a worker: %s", trouble)
        self._last_trouble = trouble

    def _announce(self, rows: list[Row]) -> None:
        for row in rows if self._events.listeners else ():
            for job in row.parcel.jobs():
                self._events.emit(JobQueued(job.id, job.name, job.queue))

    def _caller(self, wait: Await | None) -> Call:
        return (lambda request: wait(self._acall(request))) if wait else self._call

    def _call[T](self, request: Request[T]) -> T:
        if not self.is_hurried:
            return self._store.call(request)
        preload_redis_py()
        # On a thread, since neither a name server nor a credential provider takes a timeout.
        with self._giving_up():
            return call_within(_COMMIT_WAIT, lambda: self._store.client.call(request, 0))

    async def _acall[T](self, request: Request[T]) -> T:
        if not self.is_hurried:
            return await self._store.acall(request)
        preload_redis_py()
        with self._giving_up():
            async with asyncio.timeout(_COMMIT_WAIT):
                return await self._store.client.acall(request, 0)

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            self._rests_until = time.monotonic() + _REST
            raise StoreUnavailable(f"Redis has not answered in {_COMMIT_WAIT:g} s") from None


def _rows_to_go_first(table: Table, own: list[Row], keys: set[str]) -> list[Row] | None:
    """The older rows that have one of these ordered keys. None if it takes a relay to keep the
    order: there are too many to look through, or one is part of a workflow."""
    stored = table.oldest(before=min(row.id for row in own), most=_MOST_EARLIER)
    if stored is None:
        return None
    rows = []
    for each in stored:
        with contextlib.suppress(ValueError):  # The relay sets it aside.
            rows.append(as_of_its_dispatch(Row(each.id, Parcel.decode(each.body), each.home)))
    rows = [row for row in rows if row.parcel.ordered_keys() & keys]
    return None if any(row.parcel.flow for row in rows) else rows


def _reply_to(request: Admit, call: Call) -> Admitted:
    """An error that a workflow's part causes is that row's own. Jobs' errors come as remarks."""
    try:
        reply: Admitted = call(request)
    except (StoreError, UnicodeError) as error:
        if isinstance(error, StoreUnavailable) or not request.rows[0].parcel.flow:
            raise
        return Admitted(request.fence, remarks={request.rows[0].id: Remark(error=str(error))})
    return reply


def set_aside(table: Table, row: str, problem: str) -> None:
    table.set_problem(row, problem)
    message = "the outbox row %s is set aside, because %s; see `qworker outbox list`"
    _log("error", message, row, problem)


def _log(level: str, *message: str) -> None:
    with contextlib.suppress(Exception):  # The app's handlers may raise.
        getattr(own_logger(), level)(*message)
