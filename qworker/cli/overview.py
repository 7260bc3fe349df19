"""The rows of the overview, which `qworker status` prints once and `--watch` keeps live."""

from qworker.admin.status import Overview, QueueStatus, WorkerStatus
from qworker.admin.wording import relative
from qworker.store import Store
from qworker.util.durations import human

QUEUE_HEADERS = ["queue", "delayed", "ready", "blocked", "running", "failed", "oldest", "state"]
WORKER_HEADERS = ["worker", "state", "queues", "runners", "busy", "up"]


def headline(store: Store, overview: Overview) -> str:
    pause = "; every queue is paused" if overview.paused else ""
    app = store.name if store.url else f"{store.name} (embedded server)"
    jobs = f"{overview.total:,} pending, {overview.failed:,} failed"
    return f"{app}: {jobs}, {overview.workers_text}{pause}"


def queue_row(queue: QueueStatus) -> list[object]:
    state = "no worker" if queue.size and not queue.workers else ""
    if queue.paused:
        state = f"resumes {relative(queue.paused_until)}" if queue.paused_until else "paused"
    counts = queue.delayed, queue.ready, queue.blocked, queue.running, queue.failed
    age = human(queue.oldest_age) if queue.is_waiting_for_runner else ""
    return [queue.name, *counts, age, state]


def worker_row(worker: WorkerStatus) -> list[object]:
    busy = sum(map(worker.busy_slots, worker.runners))
    return [
        f"{worker.host}:{worker.pid}",
        ", ".join((worker.state, *worker.notes)),
        ",".join(worker.queues) or "all",
        len(worker.runners),
        f"{busy}/{len(worker.runners) * worker.concurrency}",
        "" if worker.state == "silent" else human(round(worker.uptime)),
    ]
