"""Answers the store's verbs without a server."""

import contextlib
import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from qworker.admin.jobs import moment
from qworker.app import App
from qworker.dispatch import Call, describe_call
from qworker.errors import QworkerError
from qworker.job import Job
from qworker.records import Record, Spec


class Dispatched(Struct):
    """`args` are by name, with their defaults, as the job would receive them."""

    id: str
    job: str
    queue: str
    args: dict[str, Any]
    tags: list[str]
    delay: float | None
    at: datetime | None


class FakeQueue:
    def __init__(self, app: App) -> None:
        self._definitions = app.dispatcher.definitions
        self._jobs: list[Dispatched] = []
        self._cache: dict[str, bytes] = {}
        self._tokens = itertools.count(1)

    def dispatched(self, job: Job[..., Any] | None = None) -> list[Dispatched]:
        """In order, with the members of workflows and without their callbacks."""
        return [each for each in self._jobs if job is None or each.job == job.name]

    def assert_dispatched(
        self,
        expected: Job[..., Any] | Call[Any],
        *,
        queue: str | None = None,
        times: int | None = None,
    ) -> None:
        """A job matches any arguments; `job.call(...)` only those."""
        __tracebackhide__ = True
        found = len(self._matching(expected, queue))
        if not found if times is None else found != times:
            wanted = "at least once" if times is None else f"{times} time(s)"
            where = f" to {queue!r}" if queue else ""
            raise AssertionError(
                f"expected {expected!r} to be dispatched{where} {wanted}, and it was {found} "
                f"time(s). Dispatched:\n{self._listing()}"
            )

    def assert_not_dispatched(
        self, expected: Job[..., Any] | Call[Any], *, queue: str | None = None
    ) -> None:
        __tracebackhide__ = True
        self.assert_dispatched(expected, queue=queue, times=0)

    def _matching(self, expected: Job[..., Any] | Call[Any], queue: str | None) -> list[Dispatched]:
        if isinstance(expected, Call):
            definition = expected.route.definition
            args = definition.signature.with_defaults(expected.values)
            found = [job for job in self._jobs if (job.job, job.args) == (definition.name, args)]
            if expected.route.queue != definition.queue:
                queue = queue or expected.route.queue
        else:
            found = self.dispatched(expected)
        return [job for job in found if queue in (None, job.queue)]

    def _listing(self) -> str:
        calls = (
            f"  {describe_call(self._definitions[j.job], j.args)} to {j.queue!r}"
            for j in self._jobs
        )
        return "\n".join(calls) or "  nothing"

    def _record(self, job_id: str, body: bytes) -> None:
        if job_id.startswith("+"):
            job_id, body = job_id[1:], body.split(b" ", 2)[2]
        record = Record.read(b"1 0 " + body)
        signature = self._definitions[record.name].signature
        args = signature.with_defaults(signature.decode(record.payload))
        sealed = body.partition(b"\n")[0].split(b" ", 2)[2]
        spec = msgspec.json.decode(sealed[8:] or b"{}", type=Spec)
        when = spec.delay and spec.delay / 1000, moment(spec.at or 0)
        self._jobs.append(
            Dispatched(job_id, record.name, record.queue, args, record.meta.tags, *when)
        )

    def answer(self, verb: str, *arguments: Any) -> Any:
        match verb, arguments:
            case "dispatch", _:
                for job_id, body in zip(arguments[::2], arguments[1::2], strict=True):
                    self._record(job_id, body)
                return None
            case "flow_write", (_, _, _, _, _, *steps):
                for step, entry in zip(steps[::3], steps[2::3], strict=True):
                    job_id, _, body = entry.partition(b" ")
                    if step == "add" and body:
                        self._record(job_id.decode(), body)
                return b"ok", b"", 0
            case "size", queues:
                return sum(not queues or job.queue in queues for job in self._jobs)
            case "look", (job_id,):
                job = next((job for job in self._jobs if job.id == job_id), None)
                status = job and (b"delayed" if job.delay or job.at else b"ready")
                return status, None, None, None, None
            case "lock" | "cache_claim", _:
                return b"held", next(self._tokens)
            case "attempt", (gate, _):
                return 1, msgspec.json.decode(gate)["count"] - 1, 0
            case "unlock" | "renew" | "cache_fill" | "flow_release", _:
                return 1
            case "cache_get", (key,):
                return self._cache.get(key)
            case "cache_put", (key, value, _):
                self._cache[key] = value
                return 1
            case "cache_increment", (key, amount, _):
                self._cache[key] = b"%d" % (int(self._cache.get(key, 0)) + amount)
                return self._cache[key]
            case "cache_forget", (key,):
                return self._cache.pop(key, None) is not None
            case "cache_clear", _:
                total, self._cache = len(self._cache), {}
                return b"0", total
        raise QworkerError("under fake() no job runs, ends or is cancelled; use sandbox() for that")


@contextlib.contextmanager
def fake(app: App) -> Iterator[FakeQueue]:
    """Records what is dispatched, and runs nothing. Locks are granted, and `remember` computes."""
    queue, before = FakeQueue(app), app.store.stand_in
    app.store.stand_in = queue.answer
    try:
        yield queue
    finally:
        app.store.stand_in = before
