"""Dropping the jobs that have expired where no claim has met them."""

import collections
import contextlib
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from qworker.errors import StoreFull
from qworker.store.format.metrics import Counters, Series
from qworker.store.operations.exchange import Note, decode_notes
from qworker.store.operations.metrics import AddMetrics
from qworker.store.operations.request import Argument, Operation, Request, pack


class Expired(Struct):
    has_more: bool
    notes: list[Note]


class _Expire(Request[Expired]):
    verb = "expire"
    hookless: Sequence[str]

    def arguments(self) -> Sequence[Argument]:
        return (pack(dict.fromkeys(self.hookless, True)),)

    def read(self, reply: Any) -> Expired:
        has_more, notes = reply
        return Expired(bool(has_more), decode_notes(notes))


def drop_expired(hookless: Sequence[str] = ()) -> Operation[Expired]:
    """Drops a share of them, and counts those in the metrics. Each gets its failure hook queued,
    unless its name is among the `hookless`."""
    expired = yield from _Expire(hookless)
    counts = collections.Counter((note.queue, note.job) for note in expired.notes)
    amounts: dict[Series, Counters] = {series: {"dropped": n} for series, n in counts.items()}
    if amounts:
        with contextlib.suppress(StoreFull):
            yield from AddMetrics(amounts)
    return expired
