"""Steering workers and queues: `qworker restart`, `pause`, `resume`, `cancel` and `clear`."""

import os
import socket
from pathlib import Path

import click

from qworker.admin import control, jobs, status
from qworker.cli.options import (
    DURATION,
    POSITIVE_DURATION,
    QUEUE,
    app_options,
    confirm,
    force_option,
    json_option,
    note_if_embedded,
    open_app_if_named,
    open_store,
    project_settings,
)
from qworker.cli.printing import progress_bar, report, say
from qworker.errors import QworkerError
from qworker.store import Store
from qworker.util.durations import human
from qworker.util.text import one_line, plural, suggestion


@click.command()
@app_options
@click.option("--wait", is_flag=True, help="Return once no worker runs the old code.")
@click.option("--rolling", is_flag=True, help="Swap the runners in place; the workers stay.")
@click.option("--timeout", type=DURATION, default="10m", show_default=True, help="For --wait.")
@json_option
def restart(wait: bool, rolling: bool, timeout: float, as_json: bool) -> None:
    """Move the workers to new code, after checking that it imports.

    Each worker finishes its jobs and exits with 0, for its process manager to start it again.
    """
    store, app = open_app_if_named()
    note_if_embedded(store)
    reached = control.restart(store, rolling=rolling)
    if not as_json:
        say(f"Asked {plural(reached, 'worker')} to {'swap runners' if rolling else 'restart'}.")
    behind = control.wait_for_restart(store, timeout, rolling=rolling) if wait else []
    if as_json:
        report(True, {"workers": reached, "stragglers": behind}, "")
    if behind:
        lines = [f"  {w.pid} on {w.host}, running {' '.join(w.jobs) or 'no job'}" for w in behind]
        raise QworkerError("\n".join([f"still on the old code after {human(timeout)}:", *lines]))
    if wait and not as_json:
        say(f"No worker{'' if store.url else ' of the embedded server'} runs the old code.")
    if wait and rolling and app:
        _warn_of_other_folders(store)


def _warn_of_other_folders(store: Store) -> None:
    local = [worker for worker in status.workers(store) if worker.host == socket.gethostname()]
    named = Path(str(project_settings(Path()).get("directory", "."))).expanduser()
    here = {os.getcwd(), str(named.resolve())}
    for folder in {runner.directory for worker in local for runner in worker.runners} - here:
        say(
            f"Warning: runners on this host load their code from {folder}, not from here. If that "
            "is an old release, start the worker with --directory set to the `current` symlink.",
            err=True,
        )


@click.command()
@app_options
@click.argument("queue", type=QUEUE, required=False)
@click.option("--for", "span", type=POSITIVE_DURATION, help="Resume by itself after this long.")
@json_option
def pause(queue: str | None, span: float | None, as_json: bool) -> None:
    """Start no more jobs of QUEUE, or of any queue. Running jobs finish."""
    store = open_store()
    _warn_if_unknown(status.overview(store), queue)
    control.pause(store, queue, span)
    length = f"for {human(span)}" if span else "until `qworker resume`"
    report(
        as_json, {"paused": queue or "*", "for": span}, f"Paused {queue or 'every queue'} {length}."
    )


@click.command()
@app_options
@click.argument("queue", type=QUEUE, required=False)
@json_option
def resume(queue: str | None, as_json: bool) -> None:
    """End the pause of QUEUE, or every pause."""
    store = open_store()
    _warn_if_unknown(status.overview(store), queue)
    if not control.resume(store, queue):
        raise QworkerError(f"{queue} stays paused, because all queues are; run `qworker resume`")
    report(as_json, {"resumed": queue or "*"}, f"Resumed {queue or 'every queue'}.")


@click.command()
@app_options
@click.argument("job_id", metavar="ID")
@json_option
def cancel(job_id: str, as_json: bool) -> None:
    """Cancel a job. A running one is asked to stop, and 5 s later is stopped as on a timeout."""
    store, job_id = open_store(), one_line(job_id, 100).lower()
    if not control.cancel(store, job_id):
        raise QworkerError(f"the job {job_id} has already ended: {jobs.show(store, job_id).status}")
    is_running = any(view.status == "running" for view in jobs.describe(store, [job_id]))
    report(
        as_json,
        {"id": job_id, "status": "running" if is_running else "cancelled"},
        f"Asked the running job {job_id} to stop." if is_running else f"Cancelled {job_id}.",
    )


@click.command()
@app_options
@click.argument("queue", type=QUEUE)
@force_option
@json_option
def clear(queue: str, force: bool, as_json: bool) -> None:
    """Cancel every waiting job of QUEUE. Running and failed jobs stay."""
    store = open_store()
    overview = status.overview(store)
    _warn_if_unknown(overview, queue)
    waiting = sum(q.waiting for q in overview.queues if q.name == queue)
    confirm(f"Cancel {plural(waiting, 'waiting job')} of {queue}?", force)
    total = 0
    with progress_bar("Clearing", lambda: waiting) as advance:
        for cancelled in control.clear(store, queue):
            total += cancelled
            advance(cancelled)
    report(as_json, {"cancelled": total}, f"Cancelled {plural(total, 'job')}.")


def _warn_if_unknown(overview: status.Overview, queue: str | None) -> None:
    known = [each.name for each in overview.queues]
    if queue and queue not in known:
        say(
            f"Warning: no job has used the queue {queue!r} lately.{suggestion(queue, known)}",
            err=True,
        )
