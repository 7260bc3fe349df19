"""One page of the jobs in a state, from one queue or from each in turn."""

from typing import NamedTuple

import msgspec

from qworker.admin import jobs, status
from qworker.status import Status
from qworker.store import Store

PAGE_SIZE = 50

_LONGEST_SEARCH = 20_000
_MOST_RUNNING = 1000


class Position(NamedTuple):
    queue: str
    offset: int


class Listing(NamedTuple):
    jobs: list[jobs.JobView]
    next: Position | None


def succeeded(store: Store, start: Position, search: str) -> Listing:
    page = jobs.page(store, Status.SUCCEEDED, "", start.offset, PAGE_SIZE, search)
    return Listing(page.jobs, None if page.next is None else Position("", page.next))


def running(store: Store, queue: str | None, start: Position, search: str) -> Listing:
    step = _MOST_RUNNING if queue or search else PAGE_SIZE
    views = [
        view
        for view in status.running_jobs(store, start.offset, step)
        if queue in (None, view.queue)
        and search.lower()
        in msgspec.json.encode([view.id, view.job, view.args, view.tags]).decode().lower()
    ]
    end = start.offset + step
    has_more = end < sum(len(worker.jobs) for worker in status.workers(store))
    return Listing(views, Position("", end) if has_more else None)


def waiting(
    store: Store, state: Status, queues: list[status.QueueStatus], start: Position, search: str
) -> Listing:
    """A search stops early in a long backlog, and says where to go on."""
    views: list[jobs.JobView] = []
    searched = 0
    for queue in (each for each in queues if each.name >= start.queue and each.size):
        offset = start.offset if queue.name == start.queue else 0
        if search and searched > _LONGEST_SEARCH:
            return Listing(views, Position(queue.name, offset))
        room = PAGE_SIZE - len(views)
        page = jobs.page(store, state, queue.name, offset, room or 1, search)
        if page.jobs and not room:
            return Listing(views, Position(queue.name, offset))
        views += page.jobs
        if page.next is not None:
            return Listing(views, Position(queue.name, page.next))
        searched += getattr(queue, state) - offset
    return Listing(views, None)
