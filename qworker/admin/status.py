"""The queues, the workers and the locks, as they are now."""

from datetime import datetime

from msgspec import Struct

from qworker.admin.gates import GateView, gate_view
from qworker.admin.jobs import JobView, describe
from qworker.admin.limits import OverrideView, overrides
from qworker.admin.outbox import OutboxStatus, outboxes
from qworker.app import App
from qworker.store import Store
from qworker.store.format.workers import WorkerInfo, is_outdated
from qworker.store.operations.gates import list_held_gates
from qworker.store.operations.leases import Fleet, read_fleet
from qworker.store.operations.queues import list_queues
from qworker.util.durations import moment


class QueueStatus(Struct):
    name: str
    delayed: int
    ready: int
    blocked: int
    running: int
    failed: int
    oldest_age: float  # how long a job has waited for nothing but a runner
    paused: bool
    paused_until: datetime | None
    workers: int  # how many workers take from it

    @property
    def size(self) -> int:
        return self.waiting + self.running

    @property
    def waiting(self) -> int:
        return self.delayed + self.ready + self.blocked

    @property
    def is_waiting_for_runner(self) -> bool:
        return bool(self.ready or self.oldest_age)


class RunnerStatus(Struct):
    pid: int
    state: str
    directory: str
    jobs: list[str]
    is_outdated: bool  # it is older than the last rolling restart
    silent_for: float | None  # since it last asked for a job; None without a lease
    stalled_for: float  # for how long it has held jobs that it neither begins nor settles


class WorkerStatus(Struct):
    id: str
    host: str
    pid: int
    state: str  # working, paused, stopping, or silent once its lease has run out
    queues: list[str]  # none for every queue; a last `*` for every other
    concurrency: int
    version: str
    started_at: datetime | None
    uptime: float
    is_outdated: bool  # it is older than the last restart
    import_error: str | None  # why its newest runners did not start
    runners: list[RunnerStatus]
    dropped_lines: int  # of its output
    output_trouble: str | None  # why it drops them, if it does at present
    is_crowded: bool  # by runners that are leaving, so that it can start none to take jobs

    @property
    def jobs(self) -> list[str]:
        return [job for runner in self.runners for job in runner.jobs]

    def busy_slots(self, runner: RunnerStatus) -> int:
        """Its other jobs were claimed ahead, or have just ended."""
        return min(len(runner.jobs), self.concurrency)

    def serves(self, queue: str) -> bool:
        takes_jobs = self.state == "working" and not self.is_crowded
        return takes_jobs and (not self.queues or queue in self.queues or "*" in self.queues)


class Overview(Struct):
    total: int
    failed: int
    paused: bool
    queues: list[QueueStatus]
    workers: list[WorkerStatus]
    outboxes: list[OutboxStatus]
    overrides: list[OverrideView]


def overview(store: Store, app: App | None = None) -> Overview:
    """With `app`, its outboxes are counted even while no worker runs."""
    fleet = workers(store)
    listing = store.run(list_queues())
    queues = [
        QueueStatus(
            *(each.name, each.delayed, each.ready, each.blocked, each.running, each.failed),
            oldest_age=each.waited / 1000,
            paused=each.is_paused,
            paused_until=moment(each.paused_until or 0),
            workers=sum(worker.serves(each.name) for worker in fleet),
        )
        for each in listing.queues
    ]
    total, failed = sum(queue.size for queue in queues), sum(queue.failed for queue in queues)
    others = fleet, outboxes(store, app), overrides(store)
    return Overview(total, failed, listing.are_all_paused, queues, *others)


def workers(store: Store) -> list[WorkerStatus]:
    fleet = store.run(read_fleet())
    found = [
        _worker(fleet, name, each.worker) for name, each in fleet.leases.items() if each.worker
    ]
    return sorted(found, key=lambda worker: (worker.host, worker.pid))


def running_jobs(store: Store, offset: int = 0, limit: int = 100) -> list[JobView]:
    ids = sorted(job for lease in store.run(read_fleet()).leases.values() for job in lease.jobs)
    views = [view for view in describe(store, ids[offset:][:limit]) if view.status == "running"]
    return sorted(views, key=lambda view: -(view.runtime or 0))


def locks(store: Store) -> list[GateView]:
    fleet = store.run(read_fleet())
    owners = [*fleet.leases, *(job for lease in fleet.leases.values() for job in lease.jobs)]
    gates = [gate_view(held, fleet.now) for held in store.run(list_held_gates(owners))]
    return sorted(gates, key=lambda gate: (gate.kind, gate.key))


def _worker(fleet: Fleet, worker: str, info: WorkerInfo) -> WorkerStatus:
    own = fleet.leases[worker]
    runners = []
    for runner in info.runners:
        lease = fleet.leases.get(runner.lease)
        runners.append(
            RunnerStatus(
                runner.pid,
                runner.state,
                runner.directory,
                lease.jobs if lease else [],
                is_outdated(runner.rolling, runner.born, fleet.rolling),
                (fleet.now - lease.seen) / 1000 if lease and lease.ends > fleet.now else None,
                runner.stalled_for,
            )
        )
    is_error_current = not fleet.rolling or info.import_error_rolling in (None, fleet.rolling)
    return WorkerStatus(
        worker,
        info.host,
        info.pid,
        info.state if own.ends > fleet.now else "silent",
        info.queues,
        info.concurrency,
        info.version,
        moment(info.born),
        (fleet.now - info.born) / 1000,
        is_outdated(info.restart, info.born, fleet.restart),
        (info.import_error or None) if is_error_current else None,
        runners,
        info.dropped_lines,
        info.output_trouble or None,
        info.is_crowded,
    )
