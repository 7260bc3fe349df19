"""A reference to a dispatched job."""

import math
import time
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from qworker.durations import Duration, seconds
from qworker.errors import JobError, ResultTimeout
from qworker.records import Failure, Progress, Status, Summary, new_id
from qworker.store import Operation, Store, Wait

R_co = TypeVar("R_co", covariant=True)


class Source(Protocol):
    store: Store

    def result_of(self, summary: Summary) -> Any: ...


class Patience:
    """Spreads a caller's timeout over the blocking reads that wait for something to end."""

    def __init__(self, timeout: Duration | None) -> None:
        self.token = new_id()
        self.span = math.inf if timeout is None else seconds(timeout, "the time to wait")
        self._deadline = time.monotonic() + self.span

    def wait(self, key: bytes, timed_out: Exception) -> Wait:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise timed_out
        # Short, because signals expire, and a dead holder sends none.
        return Wait(key, min(left, 1))


class Handle(Generic[R_co]):
    """With `duplicate`, nothing was queued, and `id` is that of the job which has the key."""

    __slots__ = ("_source", "duplicate", "id")

    def __init__(self, source: Source, job_id: str) -> None:
        self._source = source
        self.id = job_id
        self.duplicate = False

    def __repr__(self) -> str:
        return f"<Handle {self.id}{' (duplicate)' if self.duplicate else ''}>"

    def status(self) -> Status:
        return self._source.store.run(self._status())

    async def astatus(self) -> Status:
        return await self._source.store.arun(self._status())

    def result(self, timeout: Duration | None = None) -> R_co:
        """Waits for the job to end. Raises JobError unless it succeeded, or ResultTimeout."""
        return self._source.store.run(self._result(timeout))

    async def aresult(self, timeout: Duration | None = None) -> R_co:
        return await self._source.store.arun(self._result(timeout))

    def progress(self) -> Progress | None:
        return self._source.store.run(self._progress())

    async def aprogress(self) -> Progress | None:
        return await self._source.store.arun(self._progress())

    def cancel(self) -> bool:
        """Cancels the job, or asks it to stop if it is running. False if it had ended."""
        return self._source.store.run(self._cancel())

    async def acancel(self) -> bool:
        return await self._source.store.arun(self._cancel())

    def _status(self) -> Operation[Status]:
        status, summary, *_ = yield ("look", self.id)
        return Summary.read(summary).status if summary else Status((status or b"unknown").decode())

    def _progress(self) -> Operation[Progress | None]:
        _, _, _, progress, _ = yield ("look", self.id)
        return msgspec.json.decode(progress, type=Progress) if progress else None

    def _cancel(self) -> Operation[bool]:
        return bool((yield ("cancel", self.id)))

    def _result(self, timeout: Duration | None) -> Operation[R_co]:
        patience = Patience(timeout)
        while True:
            status, summary, failure, _, key = yield ("look", self.id, patience.token)
            if not key:
                break
            late = f"job {self.id} is still {status.decode()} after {patience.span:g} s"
            yield patience.wait(key, ResultTimeout(late))
        if failure:
            failure = msgspec.json.decode(failure, type=Failure)
            raise JobError(f"job {self.id} failed: {failure.error}", Status.FAILED, failure)
        if not summary:
            raise JobError(
                f"job {self.id} is unknown: it was never queued, or its result has expired "
                "(see the job's `keep`)",
                Status.UNKNOWN,
            )
        ended = Summary.read(summary)
        if ended.status is not Status.SUCCEEDED:
            raise JobError(f"job {self.id} was {ended.status}", ended.status)
        return self._source.result_of(ended)  # type: ignore[no-any-return]
