"""The failed list: searching it, counting it, and retrying or forgetting its jobs.

Each entry is a line that starts with the time and the id, and goes on with text to filter by.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from qworker.status import Failure
from qworker.store.format.traces import join_trace
from qworker.store.operations.request import Argument, Operation, Request


def _term(field: str, value: str) -> str:
    return f"\x1f{field}={value}\x1f"


def searchable_text(
    queue: str, failure: Failure, tags: Sequence[str], batches: Sequence[str]
) -> str:
    terms = [("q", queue), ("j", failure.job), ("e", failure.error_type)]
    terms += [("t", tag) for tag in tags] + [("b", batch) for batch in batches]
    return "".join(_term(*term) for term in terms) + "\x1e" + failure.error.lower()


def group_name(queue: str, failure: Failure) -> str:
    return f"{queue} {failure.job} {failure.error_type}"


def read_failure(stored: bytes | None, trace: Sequence[bytes | None]) -> Failure | None:
    """Without the parts of a `trace`, any traceback is in the failure itself."""
    failure = msgspec.json.decode(stored, type=Failure) if stored else None
    return (
        msgspec.structs.replace(failure, traceback=join_trace(trace))
        if failure and trace
        else failure
    )


class Criteria(Struct, kw_only=True):
    """What a failure must match. Times are microseconds, and both ends count."""

    queue: str | None = None
    job: str | None = None
    error_type: str | None = None
    batch: str | None = None
    tags: Sequence[str] = ()
    error_part: str = ""
    id_part: str = ""
    earliest: float | None = None
    latest: float | None = None


class FoundFailures(Struct):
    ids: list[str]
    cursor: str | None  # where to go on from; None at the end of the list


class FindFailures(Request[FoundFailures]):
    """Looks through part of the list. It may find fewer than `most`, and still not be done."""

    verb = "failed_find"
    criteria: Criteria
    newest_first: bool
    most: int
    cursor: str | None = None

    def arguments(self) -> list[Argument]:
        wanted = self.criteria
        oldest = b"-" if wanted.earliest is None else b"[%016d" % max(wanted.earliest, 0)
        newest = b"+" if wanted.latest is None else b"(%016d" % max(wanted.latest + 1, 0)
        start, end = (newest, oldest) if self.newest_first else (oldest, newest)
        if self.cursor:
            start = b"(" + bytes.fromhex(self.cursor)[1:]
        fields = [("q", wanted.queue), ("j", wanted.job), ("e", wanted.error_type)]
        fields += [("b", wanted.batch), *(("t", tag) for tag in wanted.tags)]
        terms = [_term(field, value) for field, value in fields if value]
        terms += [wanted.id_part] if wanted.id_part else []
        return [start, end, int(self.newest_first), self.most, wanted.error_part.lower(), *terms]

    def read(self, reply: Any) -> FoundFailures:
        bound, ids = reply
        return FoundFailures([each.decode(errors="replace") for each in ids], bound and bound.hex())


class FailureGroup(Struct):
    queue: str
    job: str
    error_type: str
    count: int
    latest_at: int
    latest_error: str


class _CountFailures(Request[tuple[dict[bytes, FailureGroup], bytes]]):
    verb = "failed_groups"
    cursor: bytes

    def read(self, reply: Any) -> tuple[dict[bytes, FailureGroup], bytes]:
        cursor, rows = reply
        groups = {}
        for name, count, latest in rows:
            queue, job, error_type = name.decode().split(" ", 2)
            at, _, error = latest.decode().partition(" ")
            groups[name] = FailureGroup(queue, job, error_type, int(count), int(at), error)
        return groups, cursor


def count_failures() -> Operation[list[FailureGroup]]:
    groups, cursor = yield from _CountFailures(b"0")
    while cursor != b"0":
        more, cursor = yield from _CountFailures(cursor)
        groups |= more
    return list(groups.values())


class Retried(Struct):
    retried: int = 0
    missing: int = 0
    # Left failed, because another job has their unique key: id → that job's id.
    duplicates: dict[str, str] = {}
    expired: int = 0  # left failed, because no run of them may start any more


class RetryFailures(Request[Retried]):
    verb = "failed_retry"
    ids: Sequence[str]
    is_fresh: bool = False  # they lose their cursors and steps

    def arguments(self) -> list[Argument]:
        return [int(self.is_fresh), *self.ids]

    def read(self, reply: Any) -> Retried:
        duplicates = {
            job_id: result.decode()
            for job_id, result in zip(self.ids, reply, strict=True)
            if result not in (b"retried", b"missing", b"expired")
        }
        retried, missing, expired = map(reply.count, (b"retried", b"missing", b"expired"))
        return Retried(retried, missing, duplicates, expired)


class ForgetFailures(Request[int]):
    """The reply is how many of them were on the list."""

    verb = "failed_forget"
    ids: Sequence[str]

    def arguments(self) -> Sequence[Argument]:
        return self.ids
