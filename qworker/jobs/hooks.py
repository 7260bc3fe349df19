"""The half of an Integration that a dispatch calls. `qworker.Integration` adds the other half."""

from collections.abc import Callable

from qworker.jobs.pending import Pending


class DispatchHooks:
    def headers(self, job_id: str, job: str, queue: str) -> dict[str, str]:
        """Called for each job at dispatch. The job finds these in `current_job().headers`."""
        return {}

    def in_transaction(self) -> bool:
        """If true, a dispatch goes to `on_commit`, and a checkpoint raises."""
        return False

    def takes_session(self, session: object) -> bool:
        """If true, a dispatch with this `session=` goes to `on_commit`."""
        return False

    def on_commit(self, pending: Pending) -> None:
        """Must send `pending` if the current transaction commits, or that of `pending.session`."""
        raise NotImplementedError

    async def call_sync[T](self, function: Callable[[], T]) -> T:
        """Async code calls the three methods above through this, since they may use a database."""
        return function()
