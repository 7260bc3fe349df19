"""Who holds a lock or writes a workflow, so that its death frees the one and fails the other."""

import os
import socket
from typing import Any
from urllib.parse import quote

from qworker.context import running
from qworker.errors import StoreError, StoreUnavailable
from qworker.records import new_id
from qworker.store import Operation, Store
from qworker.store.keeper import keeper


class Owner:
    """The running job, on its runner's lease, or else a new lease that this process renews."""

    def __init__(self, store: Store) -> None:
        self._store = store
        job = running.get(None)
        if job and job.app and job.app.store is store and not job.has_ended:
            self.id, self.lease, self._term = job.id, job.lease, 0
        else:
            self.id = self.lease = f"{new_id()}@{quote(socket.gethostname())}:{os.getpid()}"
            self._term = round(store.retry_after * 1000)

    def enrol(self) -> tuple[str, str, int]:
        """The first three arguments of a verb. Only the first use creates the lease."""
        term, self._term = self._term, 0
        if term:
            keeper().keep(self._store, self.lease, term / 1000)
        return self.id, self.lease, term

    def release(self, verb: str, *arguments: Any) -> Operation[Any]:
        try:
            return (yield (verb, self.id, self.lease, *arguments))
        finally:
            keeper().drop(self.lease)

    def abandon(self, error: BaseException, verb: str, *arguments: Any) -> Operation[None]:
        """Releases after `error`, without hiding it. Failing that, the lease runs out."""
        keeper().drop(self.lease)
        if isinstance(error, GeneratorExit) or type(error) is StoreUnavailable:
            return
        try:
            yield from self.release(verb, *arguments)
        except StoreError:
            return


def process_of(owner: str) -> str:
    """The host and pid of an owner that is not a job."""
    return owner.partition("@")[2]
