"""What `app.chain` and `app.batch` return: workflows that are ready to be dispatched or nested."""

from collections.abc import Iterable
from typing import Any, NoReturn

from qworker.errors import QworkerError
from qworker.jobs.dispatch import Call
from qworker.jobs.family import Parent
from qworker.jobs.flow_handles import BatchHandle, ChainHandle, Member
from qworker.store.format.states import Summary
from qworker.store.operations.request import Operation
from qworker.util.ids import new_id
from qworker.workflows.writer import Plan, Writer


class _Dispatchable[H: (BatchHandle, ChainHandle)](Plan):
    _handle_type: type[H]

    def __init__(
        self,
        writer: Writer,
        members: Iterable[Member],
        name: str,
        callbacks: dict[str, Call[Any] | None],
        allows_failures: bool = False,
        collects: bool = False,
    ) -> None:
        super().__init__(members, name, callbacks, allows_failures, collects)
        self._writer = writer

    def dispatch(self, *, after_commit: bool = True, session: object = None) -> H:
        return self._writer.store.run(self._dispatch(after_commit, session))

    async def adispatch(self, *, after_commit: bool = True, session: object = None) -> H:
        return await self._writer.store.arun(self._dispatch(after_commit, session))

    def start_for(self, parent: Parent) -> Operation[None]:
        return self._writer.create_child(self, parent)

    def call_directly(self) -> NoReturn:
        raise QworkerError(
            f"a {self.kind} needs a queue, so it cannot be the child of a job that is called "
            "directly; dispatch that job, in a test under sandbox()"
        )

    def _dispatch(self, after_commit: bool, session: object) -> Operation[H]:
        handle = self._handle_type(self._writer, new_id())
        yield from self._writer.create(handle, self, after_commit, session)
        return handle


class Chain(_Dispatchable[ChainHandle]):
    """Each link starts once the one before it has succeeded."""

    kind = "chain"
    _handle_type = ChainHandle

    def result_for_parent(self, child_id: str, summary: Summary) -> Any:
        return self._writer.result_of(summary)


class Batch(_Dispatchable[BatchHandle]):
    """The members run side by side."""

    kind = "batch"
    _handle_type = BatchHandle

    def result_for_parent(self, child_id: str, summary: Summary) -> BatchHandle:
        return BatchHandle(self._writer, child_id)
