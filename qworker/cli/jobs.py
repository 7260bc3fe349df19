"""The commands about single jobs: `dispatch`, `show` and `jobs`."""

import contextlib
from typing import Any

import click

from qworker.admin import catalog, failed, status
from qworker.admin import jobs as views
from qworker.admin.values import read_values
from qworker.admin.wording import arguments
from qworker.cli.options import (
    DURATION,
    POSITIVE_DURATION,
    QUEUE,
    Count,
    app_options,
    code_options,
    find_app,
    json_option,
    open_store,
    started,
)
from qworker.cli.printing import (
    bar,
    print_fields,
    report,
    report_queued,
    short_json,
    to_json,
    when,
)
from qworker.cli.steps import describe_steps
from qworker.cli.tables import print_table
from qworker.coordination.ordering import HIGHEST_PRIORITY
from qworker.errors import InvalidArguments, NotFound
from qworker.jobs.flow_handles import flow_states
from qworker.jobs.job import Job
from qworker.store import Store
from qworker.util.durations import human
from qworker.util.text import one_line, plural


@click.command()
@code_options
@click.argument("job")
@click.argument("pairs", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--queue", type=QUEUE, help="In place of the job's own.")
@click.option("--delay", type=DURATION, help="Start no sooner than this.")
@click.option(
    "--priority", type=Count(-HIGHEST_PRIORITY, HIGHEST_PRIORITY), help="Higher goes first."
)
@click.option("--expires", type=POSITIVE_DURATION, help="Drop it if it waits for longer than this.")
@click.option("--tag", "tags", multiple=True, help="A tag to find it by if it fails.")
@json_option
def dispatch(
    job: str,
    pairs: tuple[str, ...],
    queue: str | None,
    delay: float | None,
    priority: int | None,
    expires: float | None,
    tags: tuple[str, ...],
    as_json: bool,
) -> None:
    """Queue JOB and print its id.

    A value is read by its parameter's annotation: report_id=42 day=2027-01-31 'ids=[1, 2]'.
    """
    app = find_app()
    definition = catalog.find_job(app, job)
    target: Job[..., Any] = Job(app.dispatcher.route(definition, definition.queue))
    try:
        values = read_values(definition, pairs)
        args, kwargs = (
            ((), values) if definition.signature.by_keyword else definition.signature.spread(values)
        )
        job_as_asked = target.using(
            queue=queue, delay=delay, priority=priority, expires=expires, tags=tags
        )
        call = job_as_asked.call(*args, **kwargs)
        # Only now, so that a mistaken command leaves no server behind.
        started(app.store, may_create=True)
        handle = app.dispatcher.dispatch(call)
    except InvalidArguments as error:
        raise click.UsageError(str(error)) from None
    report_queued(as_json, handle.id, handle.duplicate)


@click.command()
@app_options
@click.argument("job_id", metavar="ID")
@json_option
def show(job_id: str, as_json: bool) -> None:
    """Show a job: its state, what it waits for, its steps, and its attempts with their output."""
    store = open_store()
    if not any(views.describe(store, [one_line(job_id).lower()])):
        if kind := store.run(flow_states([one_line(job_id).lower()]))[0].kind:
            raise NotFound(f"that is a {kind}; run `qworker batch show {one_line(job_id)}`")
        with contextlib.suppress(NotFound):
            job_id = failed.resolve(store, job_id)
    print_job(store, views.show(store, job_id), as_json)


def print_job(store: Store, view: views.JobView, as_json: bool) -> None:
    if as_json:
        return click.echo(to_json(view))
    history = [
        f"{run.attempt}. {run.outcome}  {when(run.started_at)}"
        + (f", ran {human(run.runtime)}" if run.runtime else "")
        + (f"  {run.error}" if run.error else "")
        + "".join(f"\n   | {line}" for line in run.output.splitlines())
        for run in view.history
    ]
    print_fields(
        {
            "id": view.id,
            "job": view.job + (f" (the failure hook of {view.hook_of})" if view.hook_of else ""),
            "queue": view.queue + (" (paused)" if view.is_paused else ""),
            "status": view.status_text,
            "waits for": "\n".join(status.reasons_to_wait(view, status.workers(store))),
            "priority": view.priority or None,
            "fair key": view.weight and f"{view.fair_key} (weight {view.weight:g})",
            "ordered key": view.ordered_key,
            "arguments": arguments(view.args, 4000),
            "carried": arguments(view.carried, 4000),
            "record": view.damaged_record,
            "tags": ", ".join(view.tags),
            "batch": view.batch,
            "chain": view.chain,
            "parent": view.parent,
            "schedule": view.schedule,
            "dispatched": when(view.dispatched_at),
            "due": when(view.due_at),
            "expires": when(view.expires_at),
            "started": when(view.started_at),
            "ended": when(view.ended_at),
            "progress": bar(view.progress),
            "cursor": short_json(view.cursor),
            "steps": describe_steps(view.steps),
            "result": short_json(view.result),
            "attempts": "\n".join(history) or view.attempts,
            "cause": view.cause,
            "error": view.error,
            "hook": view.hook_status,
            "hook error": view.hook_error,
            "traceback": (view.traceback or "").rstrip(),
        }
    )


@click.command()
@code_options
@json_option
def jobs(as_json: bool) -> None:
    """List the jobs that this app defines, with their policies."""
    policies = catalog.job_policies(find_app())
    if as_json or not policies:
        return report(as_json, policies, "No jobs. Name their modules in App(imports=[...]).")
    print_table(
        ["job", "queue", "tries", "timeout", "rules", "on failure"],
        (
            [
                f"{job.name}({', '.join(job.parameters)})",
                job.queue,
                str(job.tries or ("unlimited" if job.retry_for else "worker's")),
                "worker's"
                if job.timeout is None
                else human(job.timeout)
                if job.timeout
                else "none",
                _rules_of(job),
                job.on_failure,
            ]
            for job in policies
        ),
    )
    click.echo(plural(len(policies), "job"), err=True)


def _rules_of(job: catalog.JobPolicy) -> str:
    expires = human(job.expires) if isinstance(job.expires, float) else when(job.expires)
    rules = (
        *(job.priority and f"priority {job.priority}", job.fair, job.ordered, job.unique),
        *job.limits,
        expires and f"expires {expires}",
        job.retry_for and f"retry for {human(job.retry_for)}",
    )
    return ", ".join(str(rule) for rule in rules if rule)
