"""Jobs as a person sees them. Parameters that a job redacts never get past this module."""

import itertools
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from qworker.errors import NotFound
from qworker.owner import process_of
from qworker.records import (
    FATES,
    Attempt,
    Failure,
    Progress,
    Record,
    Status,
    Summary,
    decode_state,
    new_id,
)
from qworker.store import Store
from qworker.text import HIDDEN, one_line, printable, shorten

_IDS_PER_REQUEST = 50
_SCAN_STEP = 2000
_MOST_STEPS = 10


class Holder(Struct):
    """`owner` is a job's id, or the lease of the `process` that took the lock outside any job."""

    owner: str
    is_job: bool
    age: float
    token: int | None
    process: str = ""


class GateView(Struct):
    kind: str  # lock, rate limit, unique key or cache computation
    key: str
    holders: list[Holder]
    waiting: int
    opens_in: float | None


class AttemptView(Struct):
    attempt: int
    started_at: datetime | None
    runtime: float | None
    outcome: str
    error: str = ""


class JobView(Struct, kw_only=True):
    id: str
    job: str
    queue: str
    status: Status
    args: dict[str, Any] | None = None
    tags: list[str] = []
    attempts: int = 0
    dispatched_at: datetime | None = None
    due_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    runtime: float | None = None
    history: list[AttemptView] = []
    progress: Progress | None = None
    cursor: Any = None
    result: Any = None
    cause: str | None = None
    error_type: str | None = None
    error: str | None = None
    traceback: str | None = None
    hook_status: str | None = None
    hook_error: str | None = None
    hook_of: str | None = None  # set if this job is another one's failure hook
    batch: str | None = None
    chain: str | None = None
    waits_for: GateView | None = None
    is_paused: bool = False
    is_cancelling: bool = False
    damaged_record: str | None = None


class Page(Struct):
    """`next` is the offset to go on from. A search may stop before it has filled the page."""

    jobs: list[JobView]
    next: int | None


class _Holding(Struct):
    lease: str
    owner: str
    since: float
    token: int | None = None


class _StoredGate(Struct):
    name: str
    holders: list[_Holding]
    waiting: int
    opens: float | None = None


def moment(milliseconds: float) -> datetime | None:
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else None


def by_field(flat: list[bytes]) -> dict[str, bytes]:
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


def describe(store: Store, ids: Iterable[str]) -> list[JobView]:
    """Leaves out the ids that no job has."""
    views, remaining = [], iter(ids)
    while part := list(itertools.islice(remaining, _IDS_PER_REQUEST)):
        now, jobs = store.call("inspect", *part)
        views += [_view(now, *job) for job in jobs if any(job[1:4])]
    return views


def show(store: Store, job_id: str) -> JobView:
    for view in describe(store, [one_line(job_id).lower()]):
        return view
    is_whole = len(job_id.strip()) >= len(new_id())
    advice = "it may have ended longer ago than its `keep`" if is_whole else "give the whole id"
    raise NotFound(f"there is no job {one_line(job_id, 60)!r} in {store.name}; {advice}")


def page(
    store: Store, status: Status, queue: str, offset: int = 0, limit: int = 50, search: str = ""
) -> Page:
    """Delayed, ready or blocked jobs of one queue, or the latest successes of all."""
    views: list[JobView] = []
    search = search.strip().lower()
    for _ in range(_MOST_STEPS):
        step = _SCAN_STEP if search else limit
        looked_at, matches = store.call("page", status.value, queue, offset, step, search)
        if not looked_at:
            return Page(views, None)
        positions = {job_id.decode(): position for position, job_id, _ in matches[: 2 * limit]}
        for view in describe(store, positions):
            is_due = status is Status.DELAYED and view.status is Status.READY
            # Again, or a search could spell out a redacted value.
            shown = msgspec.json.encode(
                [view.id, view.job, view.queue, view.args, view.tags, view.result]
            )
            if (view.status is status or is_due) and search in shown.decode().lower():
                if len(views) == limit:
                    return Page(views, positions[view.id] - 1)
                views.append(view)
        offset = max(positions.values()) if len(positions) < len(matches) else offset + looked_at
    return Page(views, offset)


def gate_view(packed: bytes, now: float) -> GateView:
    gate = msgspec.msgpack.decode(packed, type=_StoredGate)
    prefix, _, key = gate.name.partition(":")
    kind = {"lock": "lock", "cache": "cache computation"}.get(prefix, "unique key")
    if prefix == "rate":
        kind, key = "rate limit", key.partition(":")[2]
    holders = [
        Holder(
            each.owner,
            each.owner != each.lease,
            (now - each.since) / 1000,
            each.token,
            process_of(each.owner),
        )
        for each in sorted(gate.holders, key=lambda each: each.since)
    ]
    return GateView(kind, key, holders, gate.waiting, gate.opens and (gate.opens - now) / 1000)


def _view(
    now: float,
    job_id: bytes,
    record: bytes | None,
    state: bytes | None,
    summary: bytes | None,
    flat_detail: list[bytes],
    gate: bytes | None,
    is_paused: int,
    key_owner: bytes | None,
) -> JobView:
    view = JobView(id=job_id.decode(errors="replace"), job="?", queue="", status=Status.READY)
    _add_detail(view, by_field(flat_detail))
    if record:
        _add_record(view, record)
    if state:
        _add_state(view, state, now)
    elif summary and not record:
        _add_summary(view, Summary.read(summary))
    view.is_paused = bool(is_paused) and view.status in ("delayed", "ready", "blocked")
    view.waits_for = gate_view(gate, now) if gate else None
    if view.waits_for and key_owner:
        view.waits_for.holders = [Holder(key_owner.decode(), True, 0, None)]
    return view


def _add_detail(view: JobView, detail: dict[str, bytes]) -> None:
    for _, data in sorted((int(name[4:]), v) for name, v in detail.items() if name[:4] == "run "):
        run = msgspec.json.decode(data, type=Attempt)
        view.history.append(
            AttemptView(
                run.attempt, moment(run.started), run.runtime or None, FATES[run.outcome], run.error
            )
        )
    if "progress" in detail:
        view.progress = msgspec.json.decode(detail["progress"], type=Progress)
    if "cursor" in detail:
        view.cursor = msgspec.json.decode(detail["cursor"])
    if "failure" in detail:
        failure = msgspec.json.decode(detail["failure"], type=Failure)
        view.cause, view.error_type = failure.cause, failure.error_type
        view.error, view.traceback = failure.error, failure.traceback
    view.hook_status = detail.get("hook_status", b"").decode() or None
    view.hook_error = detail.get("hook_error", b"").decode() or None


def _add_record(view: JobView, data: bytes) -> None:
    record = Record.salvage(data)
    view.job, view.queue, view.tags = record.name, record.queue, record.meta.tags
    view.dispatched_at = moment(record.dispatched)
    view.batch, view.chain = next(reversed(record.meta.batches), None), record.meta.chain
    args = record.raw_args()
    view.args = {name: HIDDEN if name in record.meta.redact else v for name, v in args.items()}
    if record.meta.redact and view.cursor is not None:
        view.cursor = HIDDEN
    if not args and record.payload != b"{}":
        text = printable(shorten(data.decode(errors="backslashreplace"), 2000))
        view.damaged_record = HIDDEN if b'"redact"' in data else text


def _add_state(view: JobView, data: bytes, now: float) -> None:
    state = decode_state(data)
    view.status, view.queue, view.attempts = Status(state.status), state.queue, state.attempts
    view.hook_of = state.spec.hook if state.spec else None
    view.started_at, view.is_cancelling = moment(state.started), state.cancelled
    if view.status is Status.DELAYED:
        view.due_at = moment(state.since)
        view.status = Status.DELAYED if state.since > now else Status.READY
    elif view.status is Status.RUNNING:
        view.runtime = (now - state.started) / 1000
    elif view.status is Status.FAILED:
        view.ended_at = moment(int(state.entry[:16]) / 1000)


def _add_summary(view: JobView, summary: Summary) -> None:
    view.job, view.queue, view.status = summary.name, summary.queue, summary.status
    view.attempts, view.ended_at = summary.attempts, moment(summary.ended)
    # It is of no more use, and without the record nothing says whether it holds a secret.
    view.cursor = None
    if summary.status is not Status.SUCCEEDED:
        return
    view.runtime, view.started_at = summary.runtime / 1000, moment(summary.ended - summary.runtime)
    view.history.append(AttemptView(view.attempts, view.started_at, view.runtime, "succeeded"))
    if summary.result.startswith(b"!"):
        view.error = summary.result[1:].decode()
    else:
        view.result = HIDDEN if summary.is_secret else msgspec.json.decode(summary.result)
