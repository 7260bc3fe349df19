"""What is stored in Redis, and what the scripts take and give. Times are milliseconds."""

import enum
import functools
import hashlib
from os import urandom
from typing import Any, Literal

import msgspec
from msgspec import Struct

Cause = Literal["exception", "timeout", "crash", "invalid", "cancelled"]

pack = msgspec.msgpack.Encoder().encode


def new_id() -> str:
    # Not a generator of our own: a fork would copy its state, and uWSGI runs no fork hooks.
    return urandom(10).hex()


class Status(enum.StrEnum):
    DELAYED = "delayed"
    READY = "ready"
    BLOCKED = "blocked"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    DROPPED = "dropped"
    UNKNOWN = "unknown"


class Failure(Struct, frozen=True, kw_only=True):
    """Why a job was given up. `args` are its arguments by name, as plain JSON values."""

    job_id: str = ""
    job: str = ""
    args: dict[str, Any] = {}
    cause: Cause
    error_type: str
    error: str
    traceback: str = ""
    attempts: int = 0


class Progress(Struct, frozen=True):
    done: float
    total: float | None = None
    message: str = ""


class Attempt(Struct, omit_defaults=True):
    """A run that did not succeed."""

    attempt: int
    started: float
    runtime: float
    outcome: str
    error: str = ""


class Gate(Struct, omit_defaults=True):
    """A semaphore, or with `per` a rate limit. `after` is a forced wait."""

    name: str
    count: int
    per: int | None = None
    drop: bool = False
    after: int | None = None


class UniqueKey(Struct, omit_defaults=True):
    key: str
    until_started: bool = False
    ttl: int | None = None
    wait: int | None = None
    max_wait: int | None = None


class Spec(Struct, omit_defaults=True):
    """The part of a job that the scripts act on. `hook` is the id of the job that failed."""

    unique: UniqueKey | None = None
    gates: list[Gate] | None = None
    delay: int | None = None
    at: int | None = None
    flow: str | None = None
    link: bool = False
    hook: str | None = None

    def sealed(self) -> bytes:
        data = msgspec.json.encode(self)
        if data == b"{}":
            return b""
        return hashlib.sha1(data, usedforsecurity=False).hexdigest()[:8].encode() + data


class Meta(Struct, frozen=True, omit_defaults=True):
    """What travels with the arguments."""

    tags: list[str] = []
    carry: dict[str, msgspec.Raw] = {}
    headers: dict[str, str] = {}
    redact: list[str] = []
    batches: tuple[str, ...] = ()  # the outermost first
    chain: str | None = None


NO_META = Meta()
_decode_meta = msgspec.json.Decoder(Meta).decode


class UnknownVersion(ValueError):
    """The record is from a later release."""


class Record(Struct):
    """A job as dispatched: `1 TIME QUEUE NAME SPEC`, a line of arguments, maybe one of Meta.

    The producer sends the body, which is all that follows the time.
    """

    dispatched: int
    queue: str
    name: str
    payload: bytes
    meta: Meta = NO_META

    @staticmethod
    def read(data: bytes) -> "Record":
        """Raises ValueError if the record is damaged."""
        header, _, payload = data.partition(b"\n")
        if header[:2] != b"1 " and (version := header.partition(b" ")[0]).isdigit():
            raise UnknownVersion(f"it has format version {version[:9].decode()}")
        _, dispatched, queue, name, _ = header.decode().split(" ", 4)
        payload, _, meta = payload.partition(b"\n")
        return Record(
            int(dispatched), queue, name, payload, _decode_meta(meta) if meta else NO_META
        )

    @staticmethod
    def salvage(data: bytes) -> "Record":
        """What can be read of any record, for a person to look at."""
        try:
            return Record.read(data)
        except (ValueError, RecursionError):
            return Record(0, "", "?", data)

    def raw_args(self) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.payload, type=dict[str, Any])
        except (ValueError, RecursionError):
            return {}


class Summary(Struct):
    """What stays of an ended job: `1 STATUS QUEUE NAME ATTEMPTS ENDED RUNTIME [secret]`, then
    a line with the result as JSON, or with `!` and the reason why it could not be stored.
    RUNTIME is in microseconds there."""

    status: Status
    queue: str
    name: str
    attempts: int
    ended: float
    runtime: float
    is_secret: bool
    result: bytes

    @staticmethod
    def read(data: bytes) -> "Summary":
        header, _, result = data.partition(b"\n")
        _, status, queue, name, attempts, ended, runtime, *flags = header.decode().split(" ")
        numbers = int(attempts), int(ended), int(runtime) / 1000
        return Summary(Status(status), queue, name, *numbers, "secret" in flags, result)


class Crash(Struct):
    at: float
    error: str = ""
    overdue: bool = False


class State(Struct, frozen=True, gc=False):
    """Where a job stands. The scripts keep more fields, which only they read."""

    status: str
    queue: str = ""
    spec: Spec | None = None
    attempts: int = 0
    since: float = 0  # when it became, or becomes, due
    started: float = 0
    first_start: float = 0
    unknown_since: float = 0  # when a runner first met it without having its code
    lease: str = ""
    crash: Crash | None = None  # set when its last run was cut short and awaits a verdict
    cancelled: bool = False
    damaged: bool = False
    entry: str = ""  # its line on the failed list
    # Only in a claim:
    cursor: str | None = None
    subject: str | None = None  # for a hook, the Failure
    previous: str | None = None  # for a link, the Summary of the one before


_unpack_state = msgspec.msgpack.Decoder(State).decode


# The plain jobs of one claim share their state.
@functools.lru_cache(maxsize=1)
def decode_state(data: bytes) -> State:
    if data[:2] != b"R ":
        return _unpack_state(data)
    _, lease, started, queue = data.decode().split(" ")
    return State("running", queue, None, 1, 0, int(started), int(started), 0, lease)


class Outcome(Struct, omit_defaults=True):
    """How a run ended, if not in success."""

    action: Literal["retry", "release", "interrupt", "unknown", "fail"]
    delay: int | None = None
    run: str | None = None  # an Attempt
    hold: str | None = None  # a gate to close for `delay`
    refund: bool = False  # it does not count towards --max-jobs
    # For a failure:
    error: str | None = None
    failure: str | None = None
    text: str | None = None
    group: str | None = None
    hook: bool = False


# What each action is called once it has been carried out.
FATES = {
    "retry": "retrying",
    "release": "released",
    "interrupt": "interrupted",
    "unknown": "postponed",
    "fail": "failed",
}


def filter_term(field: str, value: str) -> str:
    """A part of a line on the failed list, which `failed_find` matches as plain text."""
    return f"\x1f{field}={value}\x1f"


def searchable_text(queue: str, failure: Failure, meta: Meta) -> str:
    terms = [("q", queue), ("j", failure.job), ("e", failure.error_type)]
    terms += [("t", tag) for tag in meta.tags] + [("b", batch) for batch in meta.batches]
    return "".join(filter_term(*term) for term in terms) + "\x1e" + failure.error.lower()


class ScheduleSpec(Struct, frozen=True):
    """A schedule, as a runner hands it to its worker."""

    name: str
    body: bytes
    cron: str | None
    every: int | None
    timezone: str


class RunnerInfo(Struct):
    lease: str
    pid: int
    born: float
    state: Literal["starting", "working", "retiring"]
    directory: str
    exchanges: int = 0


class WorkerInfo(Struct):
    """What a worker tells about itself with every beat."""

    host: str
    pid: int
    born: float
    state: Literal["working", "paused", "stopping"]
    queues: list[str]
    concurrency: int
    version: str
    runners: list[RunnerInfo]
    import_error: str = ""
    import_error_at: float = 0


class Closing(Struct, omit_defaults=True):
    """The end of a runner. With `clean`, it never started what it still holds."""

    lease: str
    clean: bool = False
    error: str | None = None
    overdue: dict[str, bool] | None = None


class Beat(Struct, omit_defaults=True):
    worker: str
    born: float
    term: int
    info: str
    open: list[str] = []
    renew: list[str] = []
    close: list[Closing] = []
    quota: int | None = None
    leaving: bool = False
    backlog_of: list[str] | None = None
    exchanges: dict[str, int] = {}  # for each lease, how many its runner has had answered
