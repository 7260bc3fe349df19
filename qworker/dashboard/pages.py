"""The pages. Each reads its query, asks `admin`, and fills a template."""

from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from qworker.admin import batches, failed, history, jobs, prometheus, status
from qworker.admin.schedules import outcome_text
from qworker.app import App
from qworker.dashboard import listing
from qworker.dashboard.fields import Fields
from qworker.dashboard.listing import PAGE_SIZE
from qworker.dashboard.rendering import redirect, render
from qworker.loading import import_jobs
from qworker.status import Status
from qworker.store import Store
from qworker.workflows.schedule_states import list_schedules

ROUTES: dict[str, Callable[[Request], Response]] = {}

_STATES = (Status.READY, Status.RUNNING, Status.DELAYED, Status.BLOCKED, Status.SUCCEEDED)
_SPANS: tuple[history.Span, ...] = ("hour", "week")


class Visit:
    def __init__(self, request: Request, shows_outboxes: bool) -> None:
        self.request = request
        self.query = Fields(request.query_params)
        self.store: Store = request.app.state.store
        # While no worker runs, counting them takes a new connection to each database.
        app = request.app.state.code if shows_outboxes else None
        self.overview = status.overview(self.store, app)

    def show(self, page: str, /, **values: Any) -> Response:
        return render(self.request, page, overview=self.overview, **values)

    def to_job(self, search: str) -> Response | None:
        """A search for a whole id finds that job, whatever its state."""
        if search.isalnum() and jobs.describe(self.store, [search.lower()]):
            return redirect(self.request, f"/jobs/{search}")
        return None


def _page(
    path: str, *, shows_outboxes: bool = False
) -> Callable[[Callable[[Visit], Response]], None]:
    def register(view: Callable[[Visit], Response]) -> None:
        ROUTES[path] = lambda request: view(Visit(request, shows_outboxes))

    return register


@_page("/", shows_outboxes=True)
def _overview(visit: Visit) -> Response:
    return visit.show(
        "overview",
        past=history.history(visit.store),
        running=status.running_jobs(visit.store)[:5],
        failures=list(failed.newest(visit.store, failed.Filter(), 5)),
    )


@_page("/history")
def _history(visit: Visit) -> Response:
    span = visit.query.choice("span", _SPANS)
    queue, job = visit.query.text("queue"), visit.query.text("job")
    past = history.history(visit.store, span, queue=queue, job=job)
    return visit.show("history", span=span, past=past)


@_page("/jobs")
def _jobs(visit: Visit) -> Response:
    store, query = visit.store, visit.query
    state, queue, search = query.choice("state", _STATES), query.queue(), query.text("q") or ""
    start = listing.Position(query.queue("from") or "", query.number("offset"))
    if shortcut := visit.to_job(search):
        return shortcut
    queues = [each for each in visit.overview.queues if queue in (None, each.name)]
    if state is Status.SUCCEEDED:
        found = listing.succeeded(store, start, search)
    elif state is Status.RUNNING:
        found = listing.running(store, queue, start, search)
    else:
        start = start._replace(queue=start.queue or queue or "")
        found = listing.waiting(store, state, queues, start, search)
    return visit.show("jobs", states=_STATES, state=state, queues=queues, found=found)


@_page("/jobs/{id}")
def _job(visit: Visit) -> Response:
    return visit.show("job", job=jobs.show(visit.store, visit.request.path_params["id"]))


@_page("/failures")
def _failures(visit: Visit) -> Response:
    wanted, after = visit.query.failures(), visit.query.cursor("after")
    if shortcut := visit.to_job(wanted.error or ""):
        return shortcut
    is_filtered = wanted != failed.Filter()
    return visit.show(
        "failures",
        is_filtered=is_filtered,
        groups=[] if is_filtered or after else failed.summary(visit.store),
        found=failed.page(visit.store, wanted, PAGE_SIZE, after),
    )


@_page("/batches")
def _batches(visit: Visit) -> Response:
    offset = visit.query.number("offset")
    found = batches.newest(visit.store, offset, PAGE_SIZE + 1)
    return visit.show("batches", **_one_page(found, offset))


@_page("/batches/{id}")
def _batch(visit: Visit) -> Response:
    return visit.show("batch", batch=batches.show(visit.store, visit.request.path_params["id"]))


@_page("/schedules")
def _schedules(visit: Visit) -> Response:
    app: App | None = visit.request.app.state.code
    if app:
        # A web server may not have loaded the modules that define them.
        import_jobs(app)
    states = visit.store.run(list_schedules(app.schedules if app else {}))
    offset = visit.query.number("offset")
    return visit.show("schedules", outcome_text=outcome_text, **_one_page(states[offset:], offset))


@_page("/locks")
def _locks(visit: Visit) -> Response:
    offset = visit.query.number("offset")
    gates = sorted(status.locks(visit.store), key=lambda gate: -gate.waiting)
    return visit.show("locks", **_one_page(gates[offset:], offset))


@_page("/workers")
def _workers(visit: Visit) -> Response:
    offset = visit.query.number("offset")
    return visit.show("workers", **_one_page(visit.overview.workers[offset:], offset))


def _one_page(rows: list[Any], offset: int) -> dict[str, Any]:
    return {"rows": rows[:PAGE_SIZE], "next": offset + PAGE_SIZE if rows[PAGE_SIZE:] else None}


ROUTES["/metrics"] = lambda request: Response(
    prometheus.render(request.app.state.store, request.app.state.code),
    media_type=prometheus.CONTENT_TYPE,
)
