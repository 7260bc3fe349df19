"""The pages but for lists of jobs. Each reads its query, asks `admin`, and fills a template."""

import contextlib
from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from qworker.admin import batches, failed, history, jobs, keys, prometheus, schedules, status
from qworker.admin.filters import Filter
from qworker.admin.outbox_rows import first_rows
from qworker.dashboard.rendering import redirect
from qworker.dashboard.visits import PAGE_SIZE, ROUTES, SLICE, Visit, page, with_jobs
from qworker.errors import NotFound, QworkerError
from qworker.jobs.flow_handles import flow_states
from qworker.status import Status

_SPANS: dict[str, history.Span] = {"hour": "hour", "5m": 5, "15m": 15, "week": "week"}
# What History can be sorted by, the largest first.
_ORDERS: dict[str, Callable[[history.Stats], float]] = {
    "name": lambda _: 0,
    "succeeded": lambda stats: stats.succeeded,
    "failed": lambda stats: stats.failed,
    "retrying": lambda stats: stats.retrying,
    "interrupted": lambda stats: stats.interrupted,
    "cancelled": lambda stats: stats.cancelled,
    "wait": lambda stats: stats.wait.p95 if stats.wait else 0,
    "runtime": lambda stats: stats.runtime.p95 if stats.runtime else 0,
}
_KEYS_OF_A_KIND, _KEYS_ON_THEIR_PAGE = 10, 200


@page("/", shows_outboxes=True)
def _overview(visit: Visit) -> Response:
    return visit.show(
        "overview",
        past=history.history(visit.store),
        running=status.running_jobs(visit.store, visit.fleet)[:5],
        failures=list(failed.newest(visit.store, Filter(), 5)),
    )


@page("/history")
def _history(visit: Visit) -> Response:
    span, order = visit.query.choice("span", [*_SPANS]), visit.query.choice("sort", [*_ORDERS])
    queue, job = visit.query.text("queue"), visit.query.text("job")
    past = history.history(visit.store, _SPANS[span], queue=queue, job=job)
    tables = {
        kind: sorted(series.items(), key=lambda item: -_ORDERS[order](item[1].stats))
        for kind, series in (("queue", past.queues), ("job", past.jobs))
    }
    return visit.show("history", span=span, order=order, past=past, tables=tables)


@page("/jobs/{id}")
def _job(visit: Visit) -> Response:
    try:
        job = jobs.show(visit.store, job_id := visit.request.path_params["id"])
    except NotFound:
        # A step's child may be a workflow.
        if visit.store.run(flow_states([job_id]))[0].kind:
            return redirect(visit.request, f"/batches/{job_id}")
        raise
    stopped, parameters = 0, []
    if job.status is Status.FAILED:
        chosen = failed.select(visit.store, [job.id], int(visit.fleet.now))
        stopped = failed.stopped_members(visit.store, chosen)
        # The page is needed most when the code does not import.
        with contextlib.suppress(QworkerError):
            app = with_jobs(visit.app)
            definition = app and app.dispatcher.definitions.get(job.job)
            parameters = list(definition.signature.names) if definition else []
    reasons = status.reasons_to_wait(job, visit.overview.workers)
    return visit.show("job", job=job, reasons=reasons, stopped=stopped, parameters=parameters)


@page("/batches")
def _batches(visit: Visit) -> Response:
    offset = visit.query.number("offset")
    found = batches.newest(visit.store, offset, PAGE_SIZE + 1)
    return visit.show("batches", **_one_page(found, offset))


@page("/batches/{id}")
def _batch(visit: Visit) -> Response:
    return visit.show("batch", batch=batches.show(visit.store, visit.request.path_params["id"]))


@page("/schedules")
def _schedules(visit: Visit) -> Response:
    app, offset = with_jobs(visit.app), visit.query.number("offset")
    in_code, search = app.schedules if app else {}, visit.query.text("search") or ""
    rows, count = schedules.page(visit.store, in_code, visit.fleet, search, offset, PAGE_SIZE)
    following = offset + PAGE_SIZE if count > offset + PAGE_SIZE else None
    return visit.show("schedules", rows=rows, count=count, next=following)


@page("/locks")
def _locks(visit: Visit) -> Response:
    store, search = visit.store, visit.query.text("search") or ""
    kind = visit.query.choice("kind", ["all", *keys.KINDS, "fair"])
    limit, seconds = (_KEYS_OF_A_KIND, SLICE / 5) if kind == "all" else (_KEYS_ON_THEIR_PAGE, SLICE)
    in_use = keys.Keys(store, visit.fleet, visit.overview.queues, search)
    lists = {
        each: in_use.of_kind(each, limit, seconds) for each in keys.KINDS if kind in ("all", each)
    }
    fair = keys.fair_keys(store, search, seconds) if kind in ("all", "fair") else None
    return visit.show("locks", kind=kind, lists=lists, fair=fair, limit=limit)


@page("/outbox", shows_outboxes=True)
def _outbox(visit: Visit) -> Response:
    app = visit.app if visit.app and visit.app.has_outbox() else None
    rows, troubles = first_rows(app, PAGE_SIZE + 1) if app else ([], [])
    return visit.show("outbox", has_code=bool(app), troubles=troubles, **_one_page(rows, 0))


@page("/workers")
def _workers(visit: Visit) -> Response:
    offset = visit.query.number("offset")
    return visit.show("workers", **_one_page(visit.overview.workers[offset:], offset))


def _one_page(rows: list[Any], offset: int) -> dict[str, Any]:
    return {"rows": rows[:PAGE_SIZE], "next": offset + PAGE_SIZE if rows[PAGE_SIZE:] else None}


ROUTES["/metrics"] = lambda request: Response(
    prometheus.render(request.app.state.store, request.app.state.code),
    media_type=prometheus.CONTENT_TYPE,
)
