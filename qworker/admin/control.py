"""Restarting workers, pausing queues, and cancelling jobs."""

import os
import socket
import time
from collections.abc import Iterator

from qworker.admin.status import WorkerStatus, workers
from qworker.errors import QworkerError
from qworker.jobs import flow_handles
from qworker.store import Store
from qworker.store.operations.leases import Restart
from qworker.store.operations.queues import ClearQueue, PauseQueue, ResumeQueue
from qworker.store.operations.server import ReadClock, Tidy, tidy_up
from qworker.util.durations import optional_milliseconds
from qworker.util.text import checked_name


def restart(store: Store, *, rolling: bool = False) -> int:
    """Returns how many workers it reached."""
    caller = f"{socket.gethostname()} {os.getppid()}"
    return store.call(Restart(rolling, caller))


def wait_for_restart(store: Store, timeout: float, *, rolling: bool = False) -> list[WorkerStatus]:
    """Returns the workers that still run old code once the time is up; none means done."""
    deadline = time.monotonic() + timeout
    while True:
        # A silent worker may come back with its old code, until its lease has been reclaimed.
        store.call(Tidy(reclaims=True))
        live = workers(store)
        if rolling:
            for worker in live:
                if worker.import_error and worker.state != "silent":
                    raise QworkerError(
                        f"the worker {worker.pid} on {worker.host} keeps its old runners, because "
                        f"{worker.import_error}"
                    )
            behind = [w for w in live if any(runner.is_outdated for runner in w.runners)]
        else:
            behind = [worker for worker in live if worker.is_outdated]
        if not behind or time.monotonic() >= deadline:
            return behind
        time.sleep(0.05)


def pause(store: Store, queue: str | None, span: float | None = None) -> None:
    """Running jobs finish, and none starts. No queue means all, also those yet to come."""
    length = optional_milliseconds(span, "the pause")
    store.call(PauseQueue(_checked(queue), length))


def resume(store: Store, queue: str | None) -> bool:
    """False if the queue stays paused, because all queues are."""
    return store.call(ResumeQueue(_checked(queue)))


def cancel(store: Store, job_or_workflow: str) -> bool:
    """False if it had ended."""
    return store.run(flow_handles.cancel(job_or_workflow))


def clear(store: Store, queue: str) -> Iterator[int]:
    """Cancels the queue's waiting jobs, and yields how many each step did."""
    queue, began = checked_name(queue, "queue"), int(store.call(ReadClock()).now)
    part = store.call(ClearQueue(queue, began))
    yield part.cancelled
    while part.cursor:
        part = store.call(ClearQueue(queue, began, part.cursor))
        yield part.cancelled
    finish_workflows(store)


def finish_workflows(store: Store) -> None:
    store.run(tidy_up())


def _checked(queue: str | None) -> str | None:
    return None if queue is None else checked_name(queue, "queue")
