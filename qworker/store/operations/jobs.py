"""Looking at stored jobs, noting what a running one has done, and cancelling or promoting one."""

import enum
from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from qworker.status import Failure, Progress, Status
from qworker.store.format.gates import GateState, NextInTurn, PlaceAtKey
from qworker.store.format.records import Record, read_record
from qworker.store.format.states import Attempt, State, Summary, decode_state
from qworker.store.operations.failures import read_failure
from qworker.store.operations.payloads import fetch_payloads
from qworker.store.operations.request import Argument, Operation, Question, Request, by_field
from qworker.store.operations.results import fetch_results, read_summary_start
from qworker.store.operations.scanning import Read


class JobLook(Struct):
    status: Status
    summary: Summary | None  # a large result needs `fetch_results`
    failure: Failure | None
    progress: Progress | None


class LookAtJob(Request[JobLook]):
    """With a `token`, the end of a pending job is signalled to it."""

    verb = "look"
    most_joined = 200
    job_id: str
    token: str = ""

    def read(self, reply: Any) -> JobLook:
        pending, stored_summary, failure, progress, *trace = reply
        summary = stored_summary and read_summary_start(stored_summary)
        return JobLook(
            summary.status if summary else Status((pending or b"unknown").decode()),
            summary,
            read_failure(failure, trace),
            progress and msgspec.json.decode(progress, type=Progress),
        )


class Cancel(Question):
    """Cancels a job or workflow, or asks a running job to stop. False if it had ended."""

    verb = "cancel"
    id: str


class Promote(Question):
    """Makes a job due now. False unless it was due later."""

    verb = "promote"
    id: str


class Advice(enum.Enum):
    """What a running job should do."""

    GO_ON = b"ok"
    STOP_FOR_CANCEL = b"cancel"
    STOP_FOR_RESTART = b"restart"
    STOP_AS_LOST = b"lost"  # the lease no longer runs it


class _Annotate(Request[Advice]):
    verb = "annotate"
    field: ClassVar[str]
    job_id: str
    lease: str
    data: bytes  # JSON

    def arguments(self) -> Sequence[Argument]:
        return self.job_id, self.lease, self.field, self.data

    def read(self, reply: Any) -> Advice:
        return Advice(reply)


class SaveCursor(_Annotate):
    field = "cursor"


class SaveProgress(_Annotate):
    field = "progress"


class StoredJob(Struct, kw_only=True):
    """All that is stored about a job. One that has ended has a summary and no record."""

    id: str
    now: float
    raw_record: bytes
    record: Record | None
    state: State | None
    summary: Summary | None
    history: dict[int, Attempt]  # by the number of the run
    progress: Progress | None
    cursor: Any
    failure: Failure | None
    hook_status: str | None
    hook_error: str | None
    waits_for: GateState | None
    follows: PlaceAtKey | None
    next_in_turn: NextInTurn | None
    key_owner: str | None  # the job that has the unique key which it waits for
    is_paused: bool
    is_worker_silent: bool


class _Inspect(Request[list[StoredJob]]):
    """It may stop before the end of `ids`."""

    verb = "inspect"
    ids: Sequence[str]

    def arguments(self) -> Sequence[Argument]:
        return self.ids

    def read(self, reply: Any) -> list[StoredJob]:
        now, rows = reply
        return [_stored_job(now, *row) for row in rows]


def inspect_jobs(ids: Sequence[str]) -> Operation[list[StoredJob]]:
    """Leaves out the ids that no job has."""
    jobs: list[StoredJob] = []
    while len(jobs) < len(ids):
        # A payload goes as its job ends, which may be between the two requests.
        for _ in range(2):
            share = yield from _Inspect(ids[len(jobs) :])
            if (yield from fetch_payloads(job.record for job in share if job.record)):
                break
        yield from fetch_results({job.id: job.summary for job in share if job.summary})
        jobs += share
    return [job for job in jobs if job.record or job.state or job.summary]


def _stored_job(
    now: float,
    job_id: bytes,
    record: bytes | None,
    state: bytes | None,
    summary: bytes | None,
    flat_detail: list[bytes],
    trace: list[bytes | None],
    gate: bytes | None,
    place: bytes | None,
    turn: bytes | None,
    is_paused: int,
    key_owner: bytes | None,
    is_worker_silent: int,
) -> StoredJob:
    detail = by_field(flat_detail)
    runs = sorted((int(name[4:]), run) for name, run in detail.items() if name[:4] == "run ")
    return StoredJob(
        id=job_id.decode(errors="replace"),
        now=now,
        raw_record=record or b"",
        record=None if record is None else read_record(record),
        state=decode_state(state) if state else None,
        summary=read_summary_start(summary) if summary and not (record or state) else None,
        history={number: msgspec.json.decode(run, type=Attempt) for number, run in runs},
        progress=msgspec.json.decode(detail.get("progress", b"null"), type=Progress | None),
        cursor=msgspec.json.decode(detail.get("cursor", b"null")),
        failure=read_failure(detail.get("failure"), trace),
        hook_status=detail.get("hook_status", b"").decode() or None,
        hook_error=detail.get("hook_error", b"").decode() or None,
        waits_for=msgspec.msgpack.decode(gate, type=GateState) if gate else None,
        follows=msgspec.msgpack.decode(place, type=PlaceAtKey) if place else None,
        next_in_turn=msgspec.msgpack.decode(turn, type=NextInTurn) if turn else None,
        key_owner=key_owner.decode() if key_owner else None,
        is_paused=bool(is_paused),
        is_worker_silent=bool(is_worker_silent),
    )


def read_output(job_id: str) -> Operation[dict[int, str]]:
    """The last lines of its failed runs, by their numbers."""
    flat = yield from Read(b"HGETALL", f"output:{job_id}")
    return {int(run): text.decode() for run, text in by_field(flat).items()}
