"""The hooks that an integration may override. Those in `qworker.contrib` use nothing else."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from qworker.app import App


class Pending(Protocol):
    """Jobs that are checked and encoded, and not yet sent."""

    def send(self) -> None: ...

    async def asend(self) -> None: ...


class Integration:
    def attach(self, app: App) -> None:
        """Called as the app is created: the place to add middleware and listeners."""

    def prepare(self, app: App) -> Iterable[str]:
        """Called before a worker or command imports the jobs. Returns more modules to import."""
        return ()

    def headers(self, job_id: str, job: str, queue: str) -> dict[str, str]:
        """Called for each job at dispatch. The job finds these in `current_job().headers`."""
        return {}

    def in_transaction(self) -> bool:
        """If true, a dispatch goes to `on_commit`, and a checkpoint raises."""
        return False

    def on_commit(self, pending: Pending) -> None:
        """Must send `pending` if the current transaction commits."""
        raise NotImplementedError
