"""Counting, pausing and clearing queues. In place of a queue, None stands for all of them."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from qworker.store.operations.request import Argument, Order, Request


class CountPending(Request[int]):
    """How many jobs are delayed, ready, blocked or running, in these queues or else in all."""

    verb = "size"
    queues: Sequence[str] = ()

    def arguments(self) -> Sequence[Argument]:
        return self.queues


class QueueCounts(Struct):
    name: str
    delayed: int
    ready: int
    blocked: int
    running: int
    failed: int
    oldest: float  # since when its first ready job has waited; now if there is none
    is_paused: bool
    paused_until: float | None


class QueueListing(Struct):
    now: float
    are_all_paused: bool
    queues: list[QueueCounts]


class ListQueues(Request[QueueListing]):
    verb = "queues"

    def read(self, reply: Any) -> QueueListing:
        now, all_paused, rows = reply
        queues = [
            QueueCounts(
                name.decode(errors="replace"),
                *(delayed, ready, blocked, running, failed),
                *(oldest, bool(pause_end), pause_end if pause_end > 0 else None),
            )
            for name, delayed, ready, blocked, running, failed, oldest, pause_end in sorted(rows)
        ]
        return QueueListing(now, bool(all_paused), queues)


class PauseQueue(Order):
    verb = "pause"
    queue: str | None
    milliseconds: int | None = None

    def arguments(self) -> Sequence[Argument]:
        return self.queue or "*", self.milliseconds or 0


class ResumeQueue(Request[bool]):
    """False if the queue stays paused, because all queues are."""

    verb = "resume"
    queue: str | None

    def arguments(self) -> Sequence[Argument]:
        return (self.queue or "*",)

    def read(self, reply: Any) -> bool:
        return not reply


class Cleared(Struct):
    cancelled: int
    spared: int  # pass it to the next request
    has_more: bool


class ClearQueue(Request[Cleared]):
    """Cancels a share of the jobs that have waited since before `began`, but no failure hook."""

    verb = "clear"
    queue: str
    began: int
    spared: int = 0

    def read(self, reply: Any) -> Cleared:
        cancelled, spared, has_more = reply
        return Cleared(cancelled, spared, bool(has_more))
