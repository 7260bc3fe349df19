"""The failed list. Bulk actions go through it in small parts, so neither side holds much."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from qworker.admin.control import finish_workflows
from qworker.admin.jobs import JobView, by_field, describe, moment
from qworker.errors import NotFound
from qworker.keys import bounded
from qworker.records import filter_term
from qworker.store import Store
from qworker.text import one_line

_PART = 100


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
    def of(view: JobView) -> "FailedJob":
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


class Retried(Struct):
    retried: int = 0
    missing: int = 0
    # Left failed, because a pending job has their unique key: id → that job's id.
    duplicates: dict[str, str] = {}


def page(store: Store, wanted: Filter, limit: int = 50, after: str | None = None) -> Page:
    """Newest first. `after` is a page's `next`."""
    ids: list[str] = []
    bound = None
    for part, bound in _scan(store, wanted, True, limit, after):  # noqa: B007
        ids += part
    return Page(_still_failed(store, ids), bound.hex() if bound else None)


def newest(store: Store, wanted: Filter, limit: int | None) -> Iterator[JobView]:
    for ids, _ in _scan(store, wanted, True, limit):
        yield from _still_failed(store, ids)


def matching(store: Store, wanted: Filter) -> Iterator[list[str]]:
    """The ids in parts, oldest first. A job that fails again meanwhile is not met twice."""
    return (ids for ids, _ in _scan(store, wanted, False, None) if ids)


def count(store: Store, wanted: Filter) -> int:
    if wanted == Filter(job=wanted.job, error_type=wanted.error_type):
        job = wanted.job and _full_job_name(store, wanted.job)
        groups = [group for group in summary(store) if job in (None, group.job)]
        return sum(group.count for group in groups if wanted.error_type in (None, group.error_type))
    return sum(len(ids) for ids, _ in _scan(store, wanted, False, None, part=2000))


def summary(store: Store) -> list[Group]:
    """By job and error type, the largest group first."""
    counts, latest = (by_field(flat) for flat in store.call("failed_groups"))
    groups: dict[tuple[str, str], Group] = {}
    for name in sorted(counts, key=lambda name: latest[name], reverse=True):
        queue, job, error_type = name.split(" ", 2)
        at, _, error = latest[name].decode().partition(" ")
        group = groups.setdefault(
            (job, error_type), Group(job, error_type, 0, [], error, moment(int(at)))
        )
        group.count += int(counts[name])
        group.queues.append(queue)
    return sorted(groups.values(), key=lambda group: -group.count)


def resolve(store: Store, prefix: str) -> str:
    """The id of the one failed job that starts with `prefix`."""
    prefix = one_line(prefix, 100).lower()
    found = [view.id for view in _still_failed(store, [prefix])]
    for ids, _ in _scan(store, Filter(), True, None, text=prefix) if prefix and not found else ():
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
    """Gives each job a new budget of tries. With `fresh`, it also loses its cursor."""
    tally = Retried()
    for ids in parts:
        for job_id, result in zip(ids, store.call("failed_retry", int(fresh), *ids), strict=True):
            if result == b"retried":
                tally.retried += 1
            elif result == b"missing":
                tally.missing += 1
            else:
                tally.duplicates[job_id] = result.decode()
    finish_workflows(store)
    return tally


def forget(store: Store, parts: Iterable[list[str]]) -> int:
    forgotten: int = sum(store.call("failed_forget", *ids) for ids in parts)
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
    text: str = "",
    part: int = _PART,
) -> Iterator[tuple[list[str], bytes | None]]:
    now = store.call("clock")[0]
    oldest = b"-" if wanted.since is None else b"[%016d" % max(now - wanted.since * 1e6, 0)
    latest = b"(%016d" % max(now + 1 - round((wanted.older_than or 0) * 1e6), 0)
    if newest_first and not wanted.older_than:
        latest = b"+"  # A new primary's clock may be behind the old one's.
    bound, end = (latest, oldest) if newest_first else (oldest, latest)
    start: bytes | None = b"(" + bytes.fromhex(after)[1:] if after else bound
    job = wanted.job and _full_job_name(store, wanted.job)
    fields = [("q", wanted.queue), ("j", job), ("e", wanted.error_type), ("b", wanted.batch)]
    fields += [("t", bounded(tag)) for tag in wanted.tags]
    terms = [filter_term(field, one_line(value)) for field, value in fields if value]
    terms += [text] if text else []
    error = one_line(wanted.error or "").lower()
    while start and limit != 0:
        most = min(limit or part, part)
        start, ids = store.call("failed_find", start, end, int(newest_first), most, error, *terms)
        limit = limit and limit - len(ids)
        yield [job_id.decode(errors="replace") for job_id in ids], start


def _full_job_name(store: Store, name: str) -> str:
    """Lets `send_mail` stand for `shop.jobs.send_mail`."""
    names = {group.job for group in summary(store)}
    candidates = sorted(each for each in names if each.endswith(f".{name}"))
    if name in names or not candidates:
        return name
    if len(candidates) > 1:
        raise NotFound(f"{name!r} could be {' or '.join(candidates)}; give the full name")
    return candidates[0]
