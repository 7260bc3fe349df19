"""A handle is what `dispatch` returns: a way to follow one job, from any process."""

import functools
import math
from typing import Any, Generic, Protocol, TypeVar

from qworker.errors import JobError, ResultTimeout
from qworker.status import PENDING, Progress, Status
from qworker.store import Store
from qworker.store.format.states import Summary
from qworker.store.operations.jobs import Cancel, LookAtJob
from qworker.store.operations.request import Operation
from qworker.store.operations.results import fetch_results
from qworker.store.operations.waiting import wait_for_end
from qworker.util.durations import Duration, seconds

R_co = TypeVar("R_co", covariant=True)


class Source(Protocol):
    """What a handle needs of its app."""

    store: Store

    def result_of(self, summary: Summary) -> Any: ...


def span_of(timeout: Duration | None) -> float:
    return math.inf if timeout is None else seconds(timeout, "the time to wait")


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
        return self._source.store.call(LookAtJob(self.id)).status

    async def astatus(self) -> Status:
        return (await self._source.store.acall(LookAtJob(self.id))).status

    def result(self, timeout: Duration | None = None) -> R_co:
        """Waits for the job to end. Raises JobError unless it succeeded, or ResultTimeout."""
        return self._source.store.run(self._result(timeout))

    async def aresult(self, timeout: Duration | None = None) -> R_co:
        return await self._source.store.arun(self._result(timeout))

    def progress(self) -> Progress | None:
        return self._source.store.call(LookAtJob(self.id)).progress

    async def aprogress(self) -> Progress | None:
        return (await self._source.store.acall(LookAtJob(self.id))).progress

    def cancel(self) -> bool:
        """Cancels the job, or asks it to stop if it is running. False if it had ended."""
        return self._source.store.call(Cancel(self.id))

    async def acancel(self) -> bool:
        return await self._source.store.acall(Cancel(self.id))

    def _result(self, timeout: Duration | None) -> Operation[R_co]:
        span, request = span_of(timeout), functools.partial(LookAtJob, self.id)
        look = yield from wait_for_end(
            self.id, request, lambda look: look.status not in PENDING, span
        )
        if look.status in PENDING:
            raise ResultTimeout(f"job {self.id} is still {look.status} after {span:g} s")
        if failure := look.failure:
            raise JobError(f"job {self.id} failed: {failure.error}", Status.FAILED, failure)
        if not look.summary:
            raise JobError(
                f"job {self.id} is unknown: it was never queued, it still waits for a commit or in "
                "the outbox, or its result has expired (see the job's `keep`)",
                Status.UNKNOWN,
            )
        if look.status is not Status.SUCCEEDED:
            raise JobError(f"job {self.id} was {look.status}", look.status)
        yield from fetch_results({self.id: look.summary})
        return self._source.result_of(look.summary)  # type: ignore[no-any-return]
