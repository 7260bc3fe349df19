"""Large payloads, which travel beside the scripts. `lua/helpers/payloads.lua` is the other half."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from qworker.store.format.keys import Keys
from qworker.store.format.records import LARGE_PAYLOAD, Envelope, Record
from qworker.store.operations.request import (
    ALL_REPLIES,
    Command,
    Delivery,
    Operation,
    Request,
    command,
    set_command,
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
    """Stores the large payloads, then calls the verb with their ids before its own arguments."""
    large = {each.id: each.payload for each in envelopes if len(each.payload) > LARGE_PAYLOAD}
    script = delivery.script(request.verb, (" ".join(large), *request.arguments()))
    if not large:
        return [script]
    stores, deletes = commands_to_store(large, delivery)
    delivery.reply_at = len(stores)
    return [*stores, script, *deletes]


def commands_to_store(
    payloads: dict[str, bytes], delivery: Delivery
) -> tuple[list[Command], list[Command]]:
    """What to send before a script, and after it to delete those that it has not kept."""
    keys = {delivery.scripts.named_keys.payload(name): data for name, data in payloads.items()}
    # NX and XX, so that a repeat leaves alone the payload of a job that is queued.
    stores = [set_command(key, data, b"NX", b"EX", _UNCLAIMED_LIFE) for key, data in keys.items()]
    return stores, [command(b"PEXPIRE", key, 0, b"XX") for key in keys]


def was_payload_refused(delivery: Delivery) -> bool:
    """Whether the last try's script has found that one was not stored."""
    return delivery.last_error.startswith("TRYAGAIN a payload")


class _Fetch(Request[list[bytes | None]]):
    key_of: Callable[[Keys, str], str]
    ids: Sequence[str]

    def commands(self, delivery: Delivery) -> list[Command]:
        delivery.reply_at = ALL_REPLIES
        return [
            command(b"GET", self.key_of(delivery.scripts.named_keys, each)) for each in self.ids
        ]


def fetch(key_of: Callable[[Keys, str], str], ids: Iterable[str]) -> Operation[dict[str, bytes]]:
    """Reads large values by their ids, and leaves out those that are gone."""
    found: dict[str, bytes] = {}
    wanted, count, largest = list(dict.fromkeys(ids)), _FIRST_FETCH, LARGE_PAYLOAD
    while wanted:
        share, wanted = wanted[:count], wanted[count:]
        for name, value in zip(share, (yield from _Fetch(key_of, share)), strict=True):
            if value is not None:
                found[name], largest = value, max(largest, len(value))
        count = min(_BYTES_PER_FETCH // largest + 1, _MOST_FETCHED)
    return found


def fetch_payloads(records: Iterable[Record]) -> Operation[bool]:
    """Makes the records whole. False if a payload is gone; its record keeps the preview."""
    partial = [(record, record.payload_id) for record in records if record.payload_id]
    payloads = yield from fetch(Keys.payload, (name for _, name in partial))
    for record, name in partial:
        if name in payloads:
            record.payload, record.payload_id = payloads[name], None
    return all(name in payloads for _, name in partial)
