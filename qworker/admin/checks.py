"""`health`, a probe for one host, and `doctor`, a check of the whole set-up."""

import collections
import os
import socket
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from qworker.admin import status
from qworker.app import App
from qworker.store import Store
from qworker.text import one_line, plural

# An idle runner asks for a job every five seconds.
_LONGEST_SILENCE = 15
_JOBS_LOOKED_AT = 50_000


class Health(Struct):
    healthy: bool
    message: str


class Finding(Struct):
    level: Literal["ok", "note", "problem"]
    message: str
    fix: str = ""


def health(store: Store, pid: int | None = None) -> Health:
    host = socket.gethostname()
    local = [w for w in status.workers(store) if w.host == host and pid in (None, w.pid)]
    # The lease of a worker that was killed stays for a while, also beside its successor's.
    newest = {w.pid: w for w in sorted(local, key=lambda w: -w.uptime) if _is_alive(w.pid)}
    if not newest:
        which = f"no worker of {store.name}{f' with the pid {pid}' if pid else ''}"
        return Health(False, f"{which} is running on {host}")
    for worker in newest.values():
        if problem := _problem_of(worker):
            return Health(False, f"the worker {worker.pid} {problem}")
    return Health(True, ", ".join(f"worker {w.pid} is {w.state}" for w in newest.values()))


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _problem_of(worker: status.WorkerStatus) -> str:
    if worker.state == "silent":
        return "has stopped renewing its leases"
    # A probe that failed now would get a draining or paused worker killed.
    if worker.state != "working":
        return ""
    leased = [runner for runner in worker.runners if runner.silent_for is not None]
    for runner in leased:
        if (
            not runner.jobs
            and runner.state == "working"
            and (runner.silent_for or 0) > _LONGEST_SILENCE
        ):
            return f"has a runner ({runner.pid}) that has stopped asking for jobs"
    if not leased:
        return f"has no runner: {one_line(worker.import_error or 'one is starting')}"
    return ""


def doctor(store: Store, app: App | None) -> list[Finding]:
    overview = status.overview(store)
    return [
        *_server(store),
        *(
            list(_unserved_queues(overview))
            or [Finding("ok", "every queue with jobs has a worker")]
        ),
        *(
            list(_old_workers(overview))
            or [Finding("ok", "no worker is older than the last restart")]
        ),
        *_undefined_jobs(app, overview),
    ]


def _server(store: Store) -> Iterator[Finding]:
    lines = store.call("server_info").decode(errors="replace").splitlines()
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    server = f"Valkey {info['valkey_version']}" if "valkey_version" in info else None
    yield Finding("ok", f"{server or 'Redis ' + info.get('redis_version', '')} answers")
    policy = info.get("maxmemory_policy", "noeviction")
    fix = "set maxmemory-policy to noeviction, or give qworker a Redis of its own"
    if policy.startswith("allkeys"):
        yield Finding("problem", f"the eviction policy {policy} can drop jobs", fix)
    elif policy != "noeviction":
        message = f"the eviction policy {policy} keeps jobs, but can drop results, and the "
        yield Finding("note", message + "receipts that keep a resent request from repeating", fix)
    else:
        yield Finding("ok", "Redis evicts nothing")
    if info.get("aof_enabled") == "1":
        yield Finding("ok", "the append-only file is on")
    else:
        message = "persistence is off or by snapshot only, so a restart of Redis can lose jobs"
        yield Finding("note", message, "set `appendonly yes`")


def _unserved_queues(overview: status.Overview) -> Iterator[Finding]:
    for queue in overview.queues:
        if (waiting := queue.waiting) and not queue.workers:
            message = f"no worker serves the queue {queue.name}, which has {plural(waiting, 'job')}"
            yield Finding("problem", message, f"run `qworker work --queue {queue.name}`")
        elif waiting and queue.paused:
            fix = f"run `qworker resume{'' if overview.paused else ' ' + queue.name}`"
            yield Finding("note", f"the queue {queue.name} is paused", fix)


def _old_workers(overview: status.Overview) -> Iterator[Finding]:
    for worker in overview.workers:
        name = f"the worker {worker.pid} on {worker.host}"
        if worker.state == "silent":
            continue
        if worker.import_error:
            message = f"{name} cannot start new runners: {worker.import_error.splitlines()[-1]}"
            yield Finding("problem", message, "mend the code, then `qworker restart --rolling`")
        elif worker.is_outdated or any(runner.is_outdated for runner in worker.runners):
            jobs = " ".join(worker.jobs[:3])
            fix = f"let its jobs end, or `qworker cancel` them: {jobs}" if jobs else "stop it"
            yield Finding("problem", f"{name} runs code from before the last restart", fix)


def _undefined_jobs(app: App | None, overview: status.Overview) -> Iterator[Finding]:
    if not app:
        yield Finding("note", "the waiting jobs were not compared with the code", "pass --app")
        return
    names: collections.Counter[bytes] = collections.Counter()
    for queue in overview.queues:
        for state in ("delayed", "ready", "blocked"):
            offset, looked_at = 0, 1
            while looked_at and offset < _JOBS_LOOKED_AT:
                looked_at, jobs = app.store.call("page", state, queue.name, offset, 2000, "")
                names.update(name for _, _, name in jobs)
                offset += looked_at
            if looked_at:
                message = f"only the first {offset:,} {state} jobs of {queue.name} were looked at"
                yield Finding("note", message)
    counts = {name.decode(errors="replace"): count for name, count in names.items()}
    undefined = sorted(counts.keys() - app.dispatcher.definitions.keys())
    for name in undefined:
        yield Finding(
            "problem",
            f"this code does not define {name}, which has {plural(counts[name], 'waiting job')}",
            f"add its module to App(imports=...), or give its new name aliases=[{name!r}]",
        )
    if not undefined:
        yield Finding("ok", "this code defines every waiting job")
