"""A chain or batch that is described, and not yet dispatched."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from qworker.dispatch import NOWHERE, Call, Dispatcher
from qworker.errors import ConfigError
from qworker.records import new_id
from qworker.store import Operation
from qworker.text import one_line
from qworker.workflows.handles import BatchHandle, ChainHandle
from qworker.workflows.writer import steps_of, write

H = TypeVar("H", BatchHandle, ChainHandle)


class _Plan(Generic[H]):
    kind: str
    _handle_type: type[H]

    def __init__(
        self,
        dispatcher: Dispatcher,
        members: Iterable["Member"],
        name: str,
        callbacks: dict[str, Call[Any] | None],
    ) -> None:
        self._dispatcher, self._members = dispatcher, members
        self._is_spent = False
        self.fields = {"name": one_line(name, 200)}
        self.callbacks = callbacks

    def members(self) -> Iterable["Member"]:
        if self._is_spent:
            raise ConfigError("this batch's generator is used up; make a new batch")
        self._is_spent = iter(self._members) is self._members
        return self._members

    def dispatch(self, *, after_commit: bool = True) -> H:
        return self._dispatcher.store.run(self._dispatch(after_commit))

    async def adispatch(self, *, after_commit: bool = True) -> H:
        return await self._dispatcher.store.arun(self._dispatch(after_commit))

    def _dispatch(self, after_commit: bool) -> Operation[H]:
        handle = self._handle_type(self._dispatcher, new_id())
        steps = steps_of(self._dispatcher, self, handle.id, NOWHERE)
        yield from write(handle, steps, exists=False, after_commit=after_commit)
        return handle


class Chain(_Plan[ChainHandle]):
    """Each link starts once the one before it has succeeded."""

    kind = "chain"
    _handle_type = ChainHandle


class Batch(_Plan[BatchHandle]):
    """The members run side by side."""

    kind = "batch"
    _handle_type = BatchHandle


Member = Call[Any] | Chain | Batch
