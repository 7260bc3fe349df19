"""References to dispatched chains and batches."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from qworker.context import current_job
from qworker.dispatch import Dispatcher, Place
from qworker.durations import Duration
from qworker.errors import JobError, ResultTimeout
from qworker.handle import Patience
from qworker.records import Progress, Status, Summary
from qworker.store import Operation, tidy_up
from qworker.workflows.writer import member_steps, write

if TYPE_CHECKING:
    from qworker.workflows.plans import Member


class FlowState(Struct, frozen=True):
    """A workflow's counts. Members that a failure stopped count as cancelled until a retry."""

    id: str
    kind: str
    name: str
    status: Status
    total: int
    pending: int
    succeeded: int
    failed: int
    cancelled: int
    dropped: int
    error: str
    created_at: float | None
    ended_at: float | None


def look(ids: Iterable[str]) -> Operation[list[FlowState]]:
    ids = list(ids)
    replies = yield ("flow_look", "", *ids)
    return [_state(flow, *reply[:2]) for flow, reply in zip(ids, replies, strict=True)]


def _state(flow: str, fields: list[bytes | None], unstarted: int) -> FlowState:
    kind, name, status, stop, error, created, ended = ((f or b"").decode() for f in fields[:7])
    total, succeeded, failed, cancelled, dropped = (int(f or 0) for f in fields[7:12])
    cancelled += unstarted if stop else 0
    return FlowState(
        flow,
        kind,
        name,
        Status.BLOCKED if status == "held" else Status(status or "unknown"),
        total,
        total - succeeded - failed - cancelled - dropped,
        succeeded,
        failed,
        cancelled,
        dropped,
        error,
        int(created) / 1000 if created else None,
        int(ended) / 1000 if ended else None,
    )


class _FlowHandle:
    def __init__(self, dispatcher: Dispatcher, flow: str) -> None:
        self.dispatcher = dispatcher
        self.id = flow
        self.duplicate = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def counts(self) -> FlowState:
        return self.dispatcher.store.run(look([self.id]))[0]

    async def acounts(self) -> FlowState:
        return (await self.dispatcher.store.arun(look([self.id])))[0]

    def status(self) -> Status:
        return self.counts().status

    async def astatus(self) -> Status:
        return (await self.acounts()).status

    def progress(self) -> Progress:
        return progress_of(self.counts())

    async def aprogress(self) -> Progress:
        return progress_of(await self.acounts())

    def wait(self, timeout: Duration | None = None) -> FlowState:
        """Returns once it has ended, however it did. Raises ResultTimeout."""
        return self.dispatcher.store.run(self._wait(timeout))[0]

    async def await_(self, timeout: Duration | None = None) -> FlowState:
        return (await self.dispatcher.store.arun(self._wait(timeout)))[0]

    def cancel(self) -> bool:
        """Cancels the waiting members and asks the running ones to stop. False if it had ended."""
        return self.dispatcher.store.run(cancel(self.id))

    async def acancel(self) -> bool:
        return await self.dispatcher.store.arun(cancel(self.id))

    def _wait(self, timeout: Duration | None) -> Operation[tuple[FlowState, bytes | None]]:
        patience = Patience(timeout)
        while True:
            [(fields, unstarted, key)] = yield ("flow_look", patience.token, self.id)
            if not key:
                return _state(self.id, fields, unstarted), fields[12]
            late = f"the workflow {self.id} has not ended after {patience.span:g} s"
            yield patience.wait(key, ResultTimeout(late))


class ChainHandle(_FlowHandle):
    """With `duplicate`, the first link was a duplicate, and nothing was queued."""

    def result(self, timeout: Duration | None = None) -> Any:
        """The last link's result. Raises JobError unless the chain succeeded."""
        return self.dispatcher.store.run(self._result(timeout))

    async def aresult(self, timeout: Duration | None = None) -> Any:
        return await self.dispatcher.store.arun(self._result(timeout))

    def _result(self, timeout: Duration | None) -> Operation[Any]:
        state, last = yield from self._wait(timeout)
        if state.status is not Status.SUCCEEDED:
            raise JobError(f"the chain {self.id} has no result: it is {state.status}", state.status)
        return self.dispatcher.result_of(Summary.read(last)) if last else None


class BatchHandle(_FlowHandle):
    def add(self, members: Iterable["Member"], *, after_commit: bool = True) -> None:
        """Adds members. Call it from a member, since the batch cannot end while one runs."""
        self.dispatcher.store.run(self._add(members, after_commit))

    async def aadd(self, members: Iterable["Member"], *, after_commit: bool = True) -> None:
        await self.dispatcher.store.arun(self._add(members, after_commit))

    def _add(self, members: Iterable["Member"], after_commit: bool) -> Operation[None]:
        meta = current_job().meta
        is_member = meta.batches[-1:] == (self.id,)
        around = (meta.batches, meta.chain) if is_member else ((self.id,), None)
        steps = member_steps(self.dispatcher, members, Place(self.id, False, *around))
        return write(self, steps, exists=True, after_commit=after_commit)


def cancel(flow: str) -> Operation[bool]:
    was_running = yield ("cancel", flow)
    if was_running:
        yield from tidy_up()
    return bool(was_running)


def progress_of(state: FlowState) -> Progress:
    return Progress(state.total - state.pending, state.total)
