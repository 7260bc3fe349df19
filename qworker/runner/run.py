"""One claim of one job, from the exchange that brings it to the one that settles it."""

import contextvars
import functools
import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from qworker.app import App
from qworker.context import JobContext
from qworker.definition import Definition
from qworker.records import Failure, Outcome, Record, State
from qworker.signature import Values
from qworker.text import HIDDEN

if TYPE_CHECKING:
    import asyncio

# Hiding shorter text would garble the message and protect nothing.
_SHORTEST_SECRET = 3


class Run(JobContext, kw_only=True):
    app: App
    raw_id: bytes
    record: Record
    state: State
    definition: Definition | None
    slot: int
    claimed_at: int
    is_async: bool = False
    timeout: float = 0
    deadline: float = math.inf

    # While it runs.
    values: Values | None = None
    variables: contextvars.Context | None = None
    has_begun: bool = False  # its arguments were decoded
    is_exposed: bool = False  # its own code is running, so a timeout may be raised in it
    is_overdue: bool = False
    is_cancelled: bool = False
    task: "asyncio.Task[None] | None" = None
    threads: set[object] = msgspec.field(default_factory=set)  # its calls in executors

    # Once it has ended.
    runtime: float = 0
    result: Any = None
    exception: BaseException | None = None
    failure: Failure | None = None
    outcome: Outcome | None = None
    is_silent: bool = False  # nothing ran, and there is nothing to tell
    settlement: tuple[bytes, ...] = ()  # for `exchange`

    @property
    def args(self) -> dict[str, Any]:
        return self.record.raw_args() if self.values is None else dict(self.values)

    @property
    def now(self) -> float:
        """Redis's time as the run ended."""
        return self.claimed_at + self.runtime * 1000

    def scrub(self, text: str) -> str:
        for secret in self._secrets if self.meta.redact else ():
            text = text.replace(secret, HIDDEN)
        return text

    @functools.cached_property
    def _secrets(self) -> list[str]:
        raw = self.record.raw_args()
        texts = {text for name in self.meta.redact for text in _leaves(raw.get(name))}
        for name in self.meta.redact:
            if isinstance(value := (self.values or {}).get(name), bytes):
                texts |= {repr(value)[2:-1], value.decode(errors="replace")}
        spellings = {s for text in texts for s in (text, repr(text)[1:-1], json.dumps(text)[1:-1])}
        # A message may show only some lines of a key file.
        spellings |= {line.strip() for text in texts for line in text.splitlines()}
        return sorted((s for s in spellings if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
