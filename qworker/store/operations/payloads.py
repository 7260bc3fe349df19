"""Large payloads, which travel beside the scripts. `lua/helpers/payloads.lua` is the other half."""

from collections.abc import Iterable, Sequence
from typing import Any

from qworker.store.format.records import LARGE_PAYLOAD, Envelope, Record
from qworker.store.operations.request import (
    ALL_REPLIES,
    Command,
    Delivery,
    Operation,
    Request,
    command,
)

# Seconds after which a payload goes, if its connection broke before the script had run.
_UNCLAIMED_LIFE = 600

# Redis copies all the payloads of one round trip before it serves anyone else. The first few
# show how large they are.
_FIRST_FETCH = 8
_MOST_FETCHED = 32
_BYTES_PER_FETCH = 4_000_000


def commands_with_payloads(
    request: Request[Any], envelopes: Iterable[Envelope], delivery: Delivery
) -> list[Command]:
    """Stores the large payloads, then calls the verb with their ids before its own arguments.

    Those that the script has not kept, as when Redis refuses it, are deleted straight after.
    """
    stores: list[Command] = []
    deletes: list[Command] = []
    ids = ""
    for envelope in envelopes:
        if len(envelope.payload) > LARGE_PAYLOAD:
            key = delivery.scripts.named_keys.payload(envelope.id)
            # NX and XX, so that a repeat leaves alone the payload of a job that is queued.
            stores.append(command(b"SET", key, envelope.payload, b"NX", b"EX", _UNCLAIMED_LIFE))
            deletes.append(command(b"PEXPIRE", key, 0, b"XX"))
            ids += f"{envelope.id} "
    delivery.reply_at = len(stores)
    return [*stores, delivery.script(request.verb, (ids, *request.arguments())), *deletes]


class _FetchPayloads(Request[list[bytes | None]]):
    ids: Sequence[str]

    def commands(self, delivery: Delivery) -> list[Command]:
        delivery.reply_at = ALL_REPLIES
        return [command(b"GET", delivery.scripts.named_keys.payload(each)) for each in self.ids]


def fetch_payloads(records: Iterable[Record]) -> Operation[bool]:
    """Makes the records whole. False if a payload is gone; its record keeps the preview."""
    partial = [record for record in records if record.payload_id]
    is_whole, count, largest = True, _FIRST_FETCH, LARGE_PAYLOAD
    while partial:
        share, partial = partial[:count], partial[count:]
        payloads = yield from _FetchPayloads([record.payload_id or "" for record in share])
        for record, payload in zip(share, payloads, strict=True):
            if payload is None:
                is_whole = False
            else:
                record.payload, record.payload_id = payload, None
                largest = max(largest, len(payload))
        count = min(_BYTES_PER_FETCH // largest + 1, _MOST_FETCHED)
    return is_whole
