"""`qworker failed`: listing, retrying and forgetting failed jobs."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

from qworker.admin import failed as failures
from qworker.admin import jobs
from qworker.cli.jobs import print_job
from qworker.cli.options import (
    DURATION,
    QUEUE,
    app_options,
    confirm,
    force_option,
    json_option,
    open_store,
)
from qworker.cli.printing import arguments, progress_bar, relative, report, say, to_json
from qworker.cli.tables import print_table
from qworker.store import Store
from qworker.store.operations.failures import Retried
from qworker.util.durations import human
from qworker.util.text import plural

_dry_run_option = click.option("--dry-run", is_flag=True, help="Only say how many it would be.")
_EVERYTHING = failures.Filter()


def _not_blank(_: click.Context, __: click.Parameter, value: Any) -> Any:
    # An unset shell variable must not widen a flush to every job.
    if any(not text.strip() for text in ([value] if isinstance(value, str) else value or ())):
        raise click.BadParameter("it is empty")
    return value


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    """Passes the filter options as one `wanted`."""

    @click.option("--queue", type=QUEUE, help="Only this queue.")
    @click.option(
        "--job", callback=_not_blank, help="Only this job; the last part of its name will do."
    )
    @click.option("--error", callback=_not_blank, help="Only errors that hold this text.")
    @click.option("--tag", "tags", multiple=True, callback=_not_blank, help="Only with this tag.")
    @click.option("--since", type=DURATION, help="Only those that failed in this span, as in 2h.")
    @functools.wraps(command)
    def filtered(**options: Any) -> None:
        fields = {name: options.pop(name) for name in ("queue", "job", "error", "tags", "since")}
        command(wanted=failures.Filter(**fields), **options)

    return filtered


@click.group()
@app_options
def failed() -> None:
    """List, retry and forget failed jobs. The start of an id will do, if it is unique."""


@failed.command("list")
@app_options
@_filters
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@json_option
def list_(wanted: failures.Filter, limit: int, as_json: bool) -> None:
    """List failed jobs, newest first."""
    views = failures.newest(open_store(), wanted, limit + 1 if limit else None)
    shown, printed = itertools.islice(views, limit or None), 0
    # In parts, so that memory does not grow with the list.
    while part := list(itertools.islice(shown, 500)):
        if as_json:
            rows = ",\n".join(to_json(failures.FailedJob.of(view)) for view in part)
            click.echo((",\n" if printed else "[") + rows, nl=False)
        else:
            headers = ["id", "job", "queue", "arguments", "attempts", "failed", "error"]
            print_table(headers, map(_row, part), with_headers=not printed)
        printed += len(part)
    if as_json:
        click.echo("]" if printed else "[]")
    elif not printed:
        say("No failed jobs." if wanted == _EVERYTHING else "No failed job matches.")
    if next(views, None):
        say(f"These are the newest {limit}; raise --limit, or try `failed summary`.", err=True)


def _row(view: jobs.JobView) -> list[object]:
    error = f"{view.error} (its hook: {view.hook_error})" if view.hook_error else view.error
    ago = relative(view.ended_at)
    return [view.id, view.job, view.queue, arguments(view.args, 60), view.attempts, ago, error]


@failed.command()
@app_options
@json_option
def summary(as_json: bool) -> None:
    """Count failed jobs by job and error type."""
    groups = failures.summary(open_store())
    if as_json or not groups:
        return report(as_json, groups, "No failed jobs.")
    print_table(
        ["count", "job", "error type", "latest", "latest error"],
        ([g.count, g.job, g.error_type, relative(g.latest_at), g.latest_error] for g in groups),
    )


@failed.command()
@app_options
@click.argument("job_id", metavar="ID")
@json_option
def show(job_id: str, as_json: bool) -> None:
    """Show a failed job, with its attempts and traceback."""
    store = open_store()
    print_job(jobs.show(store, failures.resolve(store, job_id)), as_json)


@failed.command()
@app_options
@click.argument("ids", metavar="ID... | all", nargs=-1)
@_filters
@click.option("--fresh", is_flag=True, help="Start over, not from the last checkpoint or step.")
@_dry_run_option
@json_option
def retry(
    ids: tuple[str, ...], wanted: failures.Filter, fresh: bool, dry_run: bool, as_json: bool
) -> None:
    """Queue failed jobs again, with a new budget of tries."""
    is_bulk = [each.lower() for each in ids] == ["all"] or (not ids and wanted != _EVERYTHING)
    if not is_bulk and (not ids or wanted != _EVERYTHING):
        raise click.UsageError("Give either ids, or `all`, or filters.")
    store = open_store()
    chosen = [] if is_bulk else _resolve(store, ids)
    if dry_run:
        total = failures.count(store, wanted) if is_bulk else len(chosen)
        return report(as_json, {"would_retry": total}, f"Would retry {plural(total, 'job')}.")
    parts = _with_bar("Retrying", store, wanted) if is_bulk else ([each] for each in chosen)
    print_retried(failures.retry(store, parts, fresh=fresh), as_json)


def print_retried(tally: Retried, as_json: bool) -> None:
    report(as_json, tally, f"Retried {plural(tally.retried, 'job')}.")
    if tally.missing:
        say(f"{plural(tally.missing, 'job')} had just left the failed list.", err=True)
    for job_id, original in itertools.islice(tally.duplicates.items(), 20):
        say(f"{job_id} stays failed: it is a duplicate of the job {original}.", err=True)
    if len(tally.duplicates) > 20:
        say(f"So do {len(tally.duplicates) - 20:,} more duplicates.", err=True)
    if tally.expired:
        count = plural(tally.expired, "job")
        say(f"{count} stayed failed, having expired; forget and dispatch anew.", err=True)
    if (tally.duplicates or tally.expired) and not tally.retried:
        raise SystemExit(1)


@failed.command()
@app_options
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@json_option
def forget(ids: tuple[str, ...], as_json: bool) -> None:
    """Delete these failed jobs."""
    store = open_store()
    _print_forgotten(failures.forget(store, ([each] for each in _resolve(store, ids))), as_json)


@failed.command()
@app_options
@_filters
@_dry_run_option
@force_option
@json_option
def flush(wanted: failures.Filter, dry_run: bool, force: bool, as_json: bool) -> None:
    """Delete every failed job, or those that match the filters."""
    _delete(wanted, dry_run, force, as_json)


@failed.command()
@app_options
@click.option("--older-than", type=DURATION, required=True, help="Such as 7d.")
@_dry_run_option
@json_option
def prune(older_than: float, dry_run: bool, as_json: bool) -> None:
    """Delete the jobs that failed long ago."""
    say(f"Pruning what failed more than {human(older_than)} ago.", err=True)
    _delete(failures.Filter(older_than=older_than), dry_run, True, as_json)


def _delete(wanted: failures.Filter, dry_run: bool, force: bool, as_json: bool) -> None:
    store = open_store()
    if dry_run or not force:
        total = failures.count(store, wanted)
        if dry_run:
            return report(as_json, {"would_forget": total}, f"Would forget {plural(total, 'job')}.")
        confirm(f"Delete {plural(total, 'failed job')}?", force)
    _print_forgotten(failures.forget(store, _with_bar("Forgetting", store, wanted)), as_json)


def _print_forgotten(total: int, as_json: bool) -> None:
    report(as_json, {"forgotten": total}, f"Forgot {plural(total, 'job')}.")


def _resolve(store: Store, prefixes: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(failures.resolve(store, prefix) for prefix in prefixes))


def _with_bar(label: str, store: Store, wanted: failures.Filter) -> Iterator[list[str]]:
    with progress_bar(label, lambda: failures.count(store, wanted)) as advance:
        for ids in failures.matching(store, wanted):
            yield ids
            advance(len(ids))
