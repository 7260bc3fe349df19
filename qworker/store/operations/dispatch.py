"""Queueing new jobs."""

from collections.abc import Sequence
from typing import Any

from hiredis import ReplyError

from qworker.store.format.records import LARGE_PAYLOAD, Envelope
from qworker.store.operations.payloads import commands_with_payloads
from qworker.store.operations.request import Argument, Command, Delivery, Request

# What one script takes at most, so that it never holds Redis up.
CHUNK_JOBS = 500
CHUNK_BYTES = 1_000_000
# A job with a spec is several times the work, so it counts as this many bytes more.
_BYTES_FOR_A_SPEC = CHUNK_BYTES // 150
# Few enough that one group of tasks runs while Redis works for another.
_MOST_JOINED = 32


class Dispatch(Request[dict[str, str]]):
    """Queues the jobs. The reply maps each duplicate's id to that of the job which has its key."""

    verb = "dispatch"
    envelopes: Sequence[Envelope]

    def arguments(self) -> list[Argument]:
        return _ids_and_bodies(self.envelopes)

    def commands(self, delivery: Delivery) -> list[Command]:
        return commands_with_payloads(self, self.envelopes, delivery)

    def read(self, reply: Any) -> dict[str, str]:
        return {own.decode(): original.decode() for own, original in reply} if reply else {}


class DispatchOne(Request[str | None]):
    """Queues a job. The reply is for a duplicate: the id of the job that has its key."""

    verb = "dispatch"
    envelope: Envelope

    @property
    def most_joined(self) -> int:  # type: ignore[override]
        return _MOST_JOINED if self.envelope.size <= LARGE_PAYLOAD else 0

    def arguments(self) -> Sequence[Argument]:
        return self.envelope.id, self.envelope.body()

    def commands(self, delivery: Delivery) -> list[Command]:
        return commands_with_payloads(self, (self.envelope,), delivery)

    def read(self, reply: Any) -> str | None:
        return reply[0][1].decode() if reply else None

    def join(self, requests: list[DispatchOne]) -> Request[list[Any]]:
        return _DispatchEach([request.envelope for request in requests])


class _DispatchEach(Request[list[str | ReplyError | None]]):
    verb = "dispatch_each"
    envelopes: Sequence[Envelope]

    def arguments(self) -> list[Argument]:
        return _ids_and_bodies(self.envelopes)

    def read(self, reply: Any) -> list[str | ReplyError | None]:
        remarks = {
            job_id.decode(): original.decode() if original else ReplyError(error.decode())
            for job_id, original, error in reply or ()
        }
        return [remarks.get(envelope.id) for envelope in self.envelopes]


def _ids_and_bodies(envelopes: Sequence[Envelope]) -> list[Argument]:
    arguments: list[Argument] = []
    for envelope in envelopes:
        arguments += envelope.id, envelope.body()
    return arguments


def first_chunk(envelopes: list[Envelope], start: int) -> list[Envelope]:
    """As many envelopes from `start` on as one Dispatch should take."""
    chunk, room = envelopes[start : start + CHUNK_JOBS], CHUNK_BYTES
    for count, envelope in enumerate(chunk, 1):
        room -= len(envelope.payload) + len(envelope.meta)
        if envelope.spec:
            room -= _BYTES_FOR_A_SPEC
        if room <= 0:
            return chunk[:count]
    return chunk
