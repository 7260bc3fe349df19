"""What a running job can see and do."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from qworker.codec import PLAIN
from qworker.durations import Duration, milliseconds
from qworker.errors import ConfigError, InvalidArguments, QworkerError
from qworker.events import call_quietly
from qworker.limits import Limit
from qworker.records import NO_META, Meta, Progress, Summary
from qworker.store import Operation
from qworker.text import one_line

if TYPE_CHECKING:
    from qworker.app import App
    from qworker.workflows import BatchHandle, ChainHandle


class Fail(Exception):
    """Raise it to give the job up at once, whatever tries it has left."""


class Release(Exception):
    """Raise it to run the job again later, spending no attempt.

    `hold` also closes that limit's key for as long, as after an HTTP 429.
    """

    def __init__(self, delay: Duration = 0, hold: Limit | None = None) -> None:
        self.milliseconds = milliseconds(delay, "delay")
        if hold is not None and not isinstance(hold, Limit):
            raise ConfigError(f"hold must be a limit, such as a RateLimit, not {hold!r}")
        self.hold = hold
        super().__init__(delay)


class Interrupted(BaseException):
    """Stops the job now. It resumes from its last checkpoint, spending no attempt."""


class JobTimeout(BaseException):
    """Raised in a job that has run out of time, so that its `finally` blocks run."""


_callbacks_lock = threading.Lock()


class JobContext(Struct, eq=False, dict=True, kw_only=True):
    """The job that is running. Outside a job it is inert, and its `id` is empty."""

    id: str = ""
    name: str = ""
    queue: str = ""
    attempt: int = 1
    tries: int | None = 1
    is_hook: bool = False
    interrupted: bool = False

    # For qworker itself.
    app: App | None = None
    lease: str = ""
    has_ended: bool = False
    meta: Meta = NO_META
    stored_cursor: str | bytes | None = None
    stored_previous: str | None = None
    _callbacks: tuple[Callable[[], object], ...] = ()

    def __repr__(self) -> str:
        return f"<JobContext {self.name} {self.id}>"

    @property
    def args(self) -> dict[str, Any]:
        """The arguments, by name."""
        return {}

    @property
    def tags(self) -> list[str]:
        return list(self.meta.tags)

    @property
    def headers(self) -> dict[str, str]:
        """What integrations attached at dispatch."""
        return dict(self.meta.headers)

    @property
    def cursor(self) -> Any:
        """The value of the last checkpoint, or None."""
        return PLAIN.decode(self.stored_cursor) if self.stored_cursor else None

    @property
    def previous(self) -> Any:
        """In a chain, the result of the link before."""
        if not (self.app and self.stored_previous):
            return None
        return self.app.dispatcher.result_of(Summary.read(self.stored_previous.encode()))

    @property
    def batch(self) -> BatchHandle | None:
        """The batch of which this job is a member or a callback."""
        batches = self.meta.batches
        return self.app.batch_handle(batches[-1]) if self.app and batches else None

    @property
    def chain(self) -> ChainHandle | None:
        return self.app.chain_handle(self.meta.chain) if self.app and self.meta.chain else None

    def checkpoint(self, cursor: Any) -> None:
        """Saves where to resume, then raises Interrupted if the job was asked to stop."""
        if self.app:
            self.app.store.run(self._checkpoint(self.app, cursor))

    async def acheckpoint(self, cursor: Any) -> None:
        if self.app:
            await self.app.store.arun(self._checkpoint(self.app, cursor))

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        if self.app:
            self.app.store.run(self._progress(done, total, message))

    async def aprogress(self, done: float, total: float | None = None, message: str = "") -> None:
        if self.app:
            await self.app.store.arun(self._progress(done, total, message))

    def on_interrupt(self, callback: Callable[[], object]) -> None:
        """Calls `callback`, on another thread, when the job is asked to stop; now if it was."""
        with _callbacks_lock:
            if not self.interrupted:
                self._callbacks += (callback,)
                return
        call_quietly(callback)

    def interrupt(self) -> None:
        """Asks the job to stop."""
        with _callbacks_lock:
            callbacks, self._callbacks, self.interrupted = self._callbacks, (), True
        for callback in callbacks:
            # A thread each: a slow callback must not hold up a timeout or another job's stop.
            threading.Thread(target=call_quietly, args=(callback,), daemon=True).start()

    def scrub(self, text: str) -> str:
        """Hides the values of the job's `redact` parameters."""
        return text

    def _checkpoint(self, app: App, cursor: Any) -> Operation[None]:
        if app.dispatcher.open_transaction():
            raise QworkerError(
                "checkpoint was called inside a database transaction, whose rollback would not "
                "undo it; call it after the commit"
            )
        data = PLAIN.encode(cursor, "the cursor")
        app.dispatcher.check_size(len(data), "the cursor")
        yield from self._annotate("cursor", data)
        self.stored_cursor = data
        if app.after_checkpoint:
            app.after_checkpoint(self)
        if self.interrupted:
            raise Interrupted

    def _progress(self, done: float, total: float | None, message: str) -> Operation[None]:
        try:
            data = msgspec.json.encode(Progress(done, total, one_line(self.scrub(str(message)))))
            msgspec.json.decode(data, type=Progress)
        except (TypeError, ValueError) as error:
            raise InvalidArguments(f"progress needs finite numbers: {error}") from None
        yield from self._annotate("progress", data)

    def _annotate(self, field: str, data: bytes) -> Operation[None]:
        if (yield ("annotate", self.id, self.lease, field, data)) != b"ok":
            self.interrupt()


running: contextvars.ContextVar[JobContext] = contextvars.ContextVar("qworker_job")


def current_job() -> JobContext:
    return running.get(None) or JobContext()
