"""The failed list. Bulk actions go through it in small parts, so neither side holds much."""

import itertools
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from qworker.admin.control import finish_workflows
from qworker.admin.jobs import JobView, describe
from qworker.coordination.templates import bounded
from qworker.errors import NotFound
from qworker.store import Store
from qworker.store.operations.failures import (
    Criteria,
    FindFailures,
    ForgetFailures,
    Retried,
    RetryFailures,
    count_failures,
)
from qworker.store.operations.server import ReadClock
from qworker.util.durations import moment
from qworker.util.text import one_line

_PART = 100
# As a filter's `since`: from a second in the future on.
_AHEAD = -1


class Filter(Struct, frozen=True, kw_only=True):
    """Its fields combine. `error` is a part of the error, in any case; spans are seconds."""

    queue: str | None = None
    job: str | None = None
    error: str | None = None
    error_type: str | None = None
    tags: tuple[str, ...] = ()
    batch: str | None = None
    since: float | None = None
    older_than: float | None = None


class FailedJob(Struct):
    id: str
    job: str
    queue: str
    args: dict[str, Any] | None
    attempts: int
    cause: str | None
    error: str | None
    failed_at: datetime | None
    tags: list[str]
    hook_error: str | None

    @staticmethod
    def of(view: JobView) -> FailedJob:
        fields = [name for name in FailedJob.__struct_fields__ if name != "failed_at"]
        return FailedJob(failed_at=view.ended_at, **{name: getattr(view, name) for name in fields})


class Group(Struct):
    job: str
    error_type: str
    count: int
    queues: list[str]
    latest_error: str
    latest_at: datetime | None


class Page(Struct):
    """Pass `next` as `after` for the page that follows."""

    jobs: list[JobView]
    next: str | None


def page(store: Store, wanted: Filter, limit: int = 50, after: str | None = None) -> Page:
    """Newest first. `after` is a page's `next`."""
    ids: list[str] = []
    cursor = None
    for part, cursor in _scan(store, wanted, True, limit, after):  # noqa: B007
        ids += part
    return Page(_still_failed(store, ids), cursor)


def newest(store: Store, wanted: Filter, limit: int | None) -> Iterator[JobView]:
    for ids, _ in _scan(store, wanted, True, limit):
        yield from _still_failed(store, ids)


def matching(store: Store, wanted: Filter) -> Iterator[list[str]]:
    """The ids in parts, oldest first. A job that fails again meanwhile is not met twice."""
    # Only a clock that has gone back leaves failures in the future. They are listed beforehand,
    # because a new failure would soon be among them.
    ahead = msgspec.structs.replace(wanted, since=_AHEAD)
    postdated = [] if wanted.older_than else [ids for ids, _ in _scan(store, ahead, True, None)]
    past = (ids for ids, _ in _scan(store, wanted, False, None))
    return filter(None, itertools.chain(past, postdated))


def count(store: Store, wanted: Filter) -> int:
    if wanted == Filter(job=wanted.job, error_type=wanted.error_type):
        job = wanted.job and _full_job_name(store, wanted.job)
        groups = [group for group in summary(store) if job in (None, group.job)]
        return sum(group.count for group in groups if wanted.error_type in (None, group.error_type))
    return sum(len(ids) for ids, _ in _scan(store, wanted, True, None, part=2000))


def summary(store: Store) -> list[Group]:
    """By job and error type, the largest group first."""
    groups: dict[tuple[str, str], Group] = {}
    for each in sorted(store.run(count_failures()), key=lambda each: -each.latest_at):
        first = Group(each.job, each.error_type, 0, [], each.latest_error, moment(each.latest_at))
        group = groups.setdefault((each.job, each.error_type), first)
        group.count += each.count
        group.queues.append(each.queue)
    return sorted(groups.values(), key=lambda group: -group.count)


def resolve(store: Store, prefix: str) -> str:
    """The id of the one failed job that starts with `prefix`."""
    prefix = one_line(prefix, 100).lower()
    found = [view.id for view in _still_failed(store, [prefix])]
    for ids, _ in (
        _scan(store, Filter(), True, None, id_part=prefix) if prefix and not found else ()
    ):
        found += [job_id for job_id in ids if job_id.startswith(prefix)]
        if len(found) > 1:
            raise NotFound(
                f"several failed jobs start with {prefix!r}, such as {found[0]} and {found[1]}; "
                "type more of the id"
            )
    if not found:
        raise NotFound(f"no failed job has the id {prefix!r}; see `qworker failed list`")
    return found[0]


def retry(store: Store, parts: Iterable[list[str]], *, fresh: bool = False) -> Retried:
    """Gives each job a new budget of tries. With `fresh`, it also loses its cursor and steps."""
    tally = Retried()
    for ids in parts:
        part = store.call(RetryFailures(ids, is_fresh=fresh))
        tally.retried += part.retried
        tally.missing += part.missing
        tally.expired += part.expired
        tally.duplicates |= part.duplicates
    finish_workflows(store)
    return tally


def forget(store: Store, parts: Iterable[list[str]]) -> int:
    forgotten = sum(store.call(ForgetFailures(ids)) for ids in parts)
    finish_workflows(store)
    return forgotten


def _still_failed(store: Store, ids: list[str]) -> list[JobView]:
    return [view for view in describe(store, ids) if view.status == "failed"]


def _scan(
    store: Store,
    wanted: Filter,
    newest_first: bool,
    limit: int | None,
    after: str | None = None,
    id_part: str = "",
    part: int = _PART,
) -> Iterator[tuple[list[str], str | None]]:
    """Yields ids, and the cursor to go on from after them."""
    now = store.call(ReadClock()).microseconds
    # Newest first there is no end, since a new primary's clock may be behind the old one's.
    has_end = wanted.older_than or not newest_first
    criteria = Criteria(
        queue=wanted.queue and one_line(wanted.queue),
        job=wanted.job and one_line(_full_job_name(store, wanted.job)),
        error_type=wanted.error_type and one_line(wanted.error_type),
        batch=wanted.batch and one_line(wanted.batch),
        tags=[one_line(bounded(tag)) for tag in wanted.tags],
        error_part=one_line(wanted.error or ""),
        id_part=id_part,
        earliest=None if wanted.since is None else now - wanted.since * 1e6,
        latest=now - round((wanted.older_than or 0) * 1e6) if has_end else None,
    )
    while limit != 0:
        found = store.call(FindFailures(criteria, newest_first, min(limit or part, part), after))
        limit, after = limit and limit - len(found.ids), found.cursor
        yield found.ids, after
        if not after:
            break


def _full_job_name(store: Store, name: str) -> str:
    """Lets `send_mail` stand for `shop.jobs.send_mail`."""
    names = {group.job for group in summary(store)}
    candidates = sorted(each for each in names if each.endswith(f".{name}"))
    if name in names or not candidates:
        return name
    if len(candidates) > 1:
        raise NotFound(f"{name!r} could be {' or '.join(candidates)}; give the full name")
    return candidates[0]
