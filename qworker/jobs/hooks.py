"""The half of an Integration that a dispatch calls. `qworker.Integration` adds the other half."""

from typing import Any, Protocol

from qworker.store import Store
from qworker.store.operations.request import Operation


class Pending(Protocol):
    """Jobs that are checked and encoded, and not yet sent."""

    def send(self) -> None: ...

    async def asend(self) -> None: ...


class DispatchHooks:
    def headers(self, job_id: str, job: str, queue: str) -> dict[str, str]:
        """Called for each job at dispatch. The job finds these in `current_job().headers`."""
        return {}

    def in_transaction(self) -> bool:
        """If true, a dispatch goes to `on_commit`, and a checkpoint raises."""
        return False

    def on_commit(self, pending: Pending) -> None:
        """Must send `pending` if the current transaction commits."""
        raise NotImplementedError


class Deferred:
    """An operation that waits for a transaction to commit."""

    def __init__(self, store: Store, operation: Operation[Any]) -> None:
        self._store, self._operation = store, operation

    def send(self) -> None:
        self._store.run(self._operation)

    async def asend(self) -> None:
        await self._store.arun(self._operation)
