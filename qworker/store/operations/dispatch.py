"""Queueing new jobs."""

from collections.abc import Sequence
from typing import Any

from qworker.store.format.records import Envelope
from qworker.store.operations.payloads import commands_with_payloads
from qworker.store.operations.request import Argument, Command, Delivery, Request

# What one script takes at most, so that it never holds Redis up.
CHUNK_JOBS = 500
CHUNK_BYTES = 1_000_000
# A job with a spec is several times the work, so it counts as this many bytes more.
_BYTES_FOR_A_SPEC = CHUNK_BYTES // 150


class Dispatch(Request[dict[str, str]]):
    """Queues the jobs. The reply maps each duplicate's id to that of the job which has its key."""

    verb = "dispatch"
    envelopes: Sequence[Envelope]

    def arguments(self) -> list[Argument]:
        arguments: list[Argument] = []
        for envelope in self.envelopes:
            arguments += envelope.id, envelope.body()
        return arguments

    def commands(self, delivery: Delivery) -> list[Command]:
        return commands_with_payloads(self, self.envelopes, delivery)

    def read(self, reply: Any) -> dict[str, str]:
        return {own.decode(): original.decode() for own, original in reply} if reply else {}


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
