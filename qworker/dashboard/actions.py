"""The buttons. Each does its work and says what happened, or asks first."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from qworker.admin import batches, control, failed, jobs, status
from qworker.dashboard.fields import Fields, read_form
from qworker.dashboard.rendering import redirect, render
from qworker.store import Store
from qworker.util.durations import human
from qworker.util.text import plural


class Question(NamedTuple):
    verb: str
    subject: str
    consequence: str


async def perform(request: Request) -> Response:
    return await run_in_threadpool(act, request, await read_form(request))


def act(request: Request, form: Fields) -> Response:
    name = request.path_params["action"]
    if name not in _ACTIONS:
        raise HTTPException(404, "there is no such action")
    back = "/" + form.get("back", "").lstrip("/\\\t\r\n ")
    outcome = _ACTIONS[name](request.app.state.store, form)
    if isinstance(outcome, str):
        return redirect(request, back, outcome)
    fields = [*form.multi_items(), ("confirmed", int(time.time() * 1000))]
    return render(request, "confirm", question=outcome, action=name, fields=fields, back=back)


def _pause(store: Store, form: Fields) -> str:
    queue, span = form.queue(), form.duration("for")
    control.pause(store, queue, span)
    return f"Paused {queue or 'every queue'}{f' for {human(span)}' if span else ''}."


def _resume(store: Store, form: Fields) -> str:
    if control.resume(store, queue := form.queue()):
        return f"Resumed {queue or 'every queue'}."
    return f"{queue} stays paused, because all queues are."


def _restart(store: Store, form: Fields) -> str | Question:
    rolling = form.choice("kind", ("plain", "rolling")) == "rolling"
    if form.number("confirmed"):
        reached = plural(control.restart(store, rolling=rolling), "worker")
        return f"Asked {reached} to {'swap runners' if rolling else 'restart'}."
    if rolling:
        effect = "The old runners keep working until the new ones have imported the code."
        return Question("Replace", "every worker's runners", effect)
    effect = "Each finishes its jobs and exits. One with no process manager stays stopped."
    return Question("Restart", "every worker", effect)


def _clear(store: Store, form: Fields) -> str | Question:
    queue = _required(form.queue(), "queue")
    if form.number("confirmed"):
        return f"Cancelled {plural(sum(control.clear(store, queue)), 'job')}."
    waiting = sum(q.waiting for q in status.overview(store).queues if q.name == queue)
    effect = "They are cancelled, and cannot be brought back. Running and failed jobs stay."
    return Question("Clear", f"{plural(waiting, 'waiting job')} from {queue}", effect)


def _cancel(store: Store, form: Fields) -> str | Question:
    job = jobs.show(store, _required(form.text("id"), "id"))
    if not form.number("confirmed"):
        effect = "If it is running, it is asked to stop, and then stopped as on a timeout."
        return Question("Cancel", f"the job {job.job} {job.id}", effect)
    if not control.cancel(store, job.id):
        return "The job had already ended."
    return "Asked the job to stop." if job.status == "running" else "Cancelled the job."


def _cancel_batch(store: Store, form: Fields) -> str | Question:
    batch = batches.show(store, _required(form.text("id"), "id"))
    if not form.number("confirmed"):
        effect = f"This ends its {plural(batch.pending, 'pending member')}."
        return Question("Cancel", f"the {batch.kind} {batch.name or batch.id}", effect)
    was_running = control.cancel(store, batch.id)
    return f"Cancelled the {batch.kind}." if was_running else f"The {batch.kind} is not running."


def _retry(store: Store, form: Fields) -> str | Question:
    if _is_by_filter(form) and not form.number("confirmed"):
        return _ask_about(store, form, "Retry", "Each is queued with a new budget of tries.")
    tally = failed.retry(store, _chosen(store, form), fresh=bool(form.text("fresh")))
    notice = f"Retried {plural(tally.retried, 'job')}."
    if tally.missing:
        notice += f" {tally.missing:,} had left the failed list."
    if tally.duplicates:
        notice += f" {len(tally.duplicates):,} stayed failed: another job has the unique key."
    if tally.expired:
        notice += f" {tally.expired:,} stayed failed, having expired."
    return notice


def _forget(store: Store, form: Fields) -> str | Question:
    if not form.number("confirmed"):
        return _ask_about(store, form, "Forget", "A forgotten job cannot be retried.")
    return f"Forgot {plural(failed.forget(store, _chosen(store, form)), 'job')}."


def _is_by_filter(form: Fields) -> bool:
    """It must be asked for, or an empty selection would stand for every job."""
    return form.choice("scope", ("selected", "matching")) == "matching"


def _ask_about(store: Store, form: Fields, verb: str, effect: str) -> str | Question:
    total = failed.count(store, form.failures()) if _is_by_filter(form) else len(form.getlist("id"))
    if not total:
        return "No failed job matches." if _is_by_filter(form) else "No job was selected."
    return Question(verb, plural(total, "failed job"), effect)


def _chosen(store: Store, form: Fields) -> Iterable[list[str]]:
    if not _is_by_filter(form):
        return ([job_id] for job_id in form.getlist("id"))
    # The answer covers only the jobs that had failed when the question was asked.
    elapsed = max(time.time() - form.number("confirmed") / 1000, 0)
    return failed.matching(store, msgspec.structs.replace(form.failures(), older_than=elapsed))


def _required(value: str | None, name: str) -> str:
    if not value:
        raise HTTPException(400, f"{name} is missing")
    return value


_ACTIONS: dict[str, Callable[[Store, Fields], str | Question]] = {
    "pause": _pause,
    "resume": _resume,
    "restart": _restart,
    "clear": _clear,
    "cancel": _cancel,
    "cancel-batch": _cancel_batch,
    "retry": _retry,
    "forget": _forget,
}
