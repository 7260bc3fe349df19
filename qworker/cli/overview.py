"""The rows of the overview, which `qworker status` prints once and `--watch` keeps live."""

from qworker.admin.status import Overview, QueueStatus, WorkerStatus
from qworker.cli.printing import relative
from qworker.store import Store
from qworker.util.durations import human
from qworker.util.text import plural

QUEUE_HEADERS = ["queue", "delayed", "ready", "blocked", "running", "failed", "oldest", "state"]
WORKER_HEADERS = ["worker", "state", "queues", "runners", "busy", "up"]


def headline(store: Store, overview: Overview) -> str:
    workers = plural(sum(worker.state != "silent" for worker in overview.workers), "worker")
    pause = "; every queue is paused" if overview.paused else ""
    app = store.name if store.url else f"{store.name} (embedded server)"
    return f"{app}: {overview.total:,} pending, {overview.failed:,} failed, {workers}{pause}"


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
        f"{worker.state}, but new code does not import" if worker.import_error else worker.state,
        ",".join(worker.queues) or "all",
        len(worker.runners),
        f"{busy}/{len(worker.runners) * worker.concurrency}",
        human(round(worker.uptime)),
    ]
