"""The queues, the workers and the locks, as they are now."""

import itertools
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from qworker.admin.jobs import GateView, JobView, describe, gate_view, moment
from qworker.records import WorkerInfo
from qworker.store import Store

_LEASES_PER_PAGE = 1000


class QueueStatus(Struct):
    name: str
    delayed: int
    ready: int
    blocked: int
    running: int
    failed: int
    oldest_age: float  # how long the first ready job has waited for a runner
    paused: bool
    paused_until: datetime | None
    workers: int  # how many workers take from it

    @property
    def size(self) -> int:
        return self.waiting + self.running

    @property
    def waiting(self) -> int:
        return self.delayed + self.ready + self.blocked


class RunnerStatus(Struct):
    pid: int
    state: str
    directory: str
    jobs: list[str]
    is_outdated: bool  # it is older than the last rolling restart
    silent_for: float | None  # since it last asked for a job; None without a lease


class WorkerStatus(Struct):
    id: str
    host: str
    pid: int
    state: str  # working, paused, stopping, or silent once its lease has run out
    queues: list[str]  # none for every queue
    concurrency: int
    version: str
    started_at: datetime | None
    uptime: float
    is_outdated: bool  # it is older than the last restart
    import_error: str | None  # why its newest runners did not start
    runners: list[RunnerStatus]

    @property
    def jobs(self) -> list[str]:
        return [job for runner in self.runners for job in runner.jobs]

    def serves(self, queue: str) -> bool:
        return self.state == "working" and (not self.queues or queue in self.queues)


class Overview(Struct):
    total: int
    failed: int
    paused: bool
    queues: list[QueueStatus]
    workers: list[WorkerStatus]


class _Lease(NamedTuple):
    ends: float
    info: bytes | None
    seen: float
    jobs: list[str]


class _Fleet(NamedTuple):
    now: float
    restart: float
    rolling: float
    leases: dict[str, _Lease]


def overview(store: Store) -> Overview:
    fleet = workers(store)
    now, all_paused, rows = store.call("queues")
    queues = []
    for raw_name, delayed, ready, blocked, running, failed, oldest, pause_end in sorted(rows):
        name = raw_name.decode(errors="replace")
        counts = delayed, ready, blocked, running, failed
        pause = bool(pause_end), moment(max(pause_end, 0))
        serving = sum(worker.serves(name) for worker in fleet)
        queues.append(QueueStatus(name, *counts, (now - oldest) / 1000, *pause, serving))
    total, failed = sum(queue.size for queue in queues), sum(queue.failed for queue in queues)
    return Overview(total, failed, bool(all_paused), queues, fleet)


def workers(store: Store) -> list[WorkerStatus]:
    fleet = _read_fleet(store)
    found = [_worker(fleet, worker) for worker, lease in fleet.leases.items() if lease.info]
    return sorted(found, key=lambda worker: (worker.host, worker.pid))


def running_jobs(store: Store, offset: int = 0, limit: int = 100) -> list[JobView]:
    ids = sorted(job for lease in _read_fleet(store).leases.values() for job in lease.jobs)
    views = [view for view in describe(store, ids[offset:][:limit]) if view.status == "running"]
    return sorted(views, key=lambda view: -(view.runtime or 0))


def locks(store: Store) -> list[GateView]:
    fleet = _read_fleet(store)
    owners = iter([*fleet.leases, *(job for lease in fleet.leases.values() for job in lease.jobs)])
    gates = {}
    while part := list(itertools.islice(owners, 200)):
        for packed in store.call("gates", *part):
            gate = gate_view(packed, fleet.now)
            gates[gate.kind, gate.key] = gate
    return [gates[name] for name in sorted(gates)]


def _read_fleet(store: Store) -> _Fleet:
    leases: dict[str, _Lease] = {}
    for offset in itertools.count(0, _LEASES_PER_PAGE):
        now, flags, rows = store.call("leases", offset)
        for lease, (ends, info, seen), held in rows:
            jobs = [job_id.decode() for job_id in held]
            leases[lease.decode()] = _Lease(float(ends or 0), info, float(seen or now), jobs)
        if len(rows) < _LEASES_PER_PAGE:
            break
    return _Fleet(now, float(flags[0] or 0), float(flags[1] or 0), leases)


def _worker(fleet: _Fleet, worker: str) -> WorkerStatus:
    own = fleet.leases[worker]
    info = msgspec.json.decode(own.info or b"", type=WorkerInfo)
    runners = []
    for runner in info.runners:
        lease = fleet.leases.get(runner.lease)
        runners.append(
            RunnerStatus(
                runner.pid,
                runner.state,
                runner.directory,
                lease.jobs if lease else [],
                runner.born < fleet.rolling,
                (fleet.now - lease.seen) / 1000 if lease and lease.ends > fleet.now else None,
            )
        )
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
        info.born < fleet.restart,
        info.import_error if info.import_error_at >= fleet.rolling and info.import_error else None,
        runners,
    )
