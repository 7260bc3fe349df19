"""`qworker batch`."""

import time

import click

from qworker.admin import batches, control
from qworker.cli.failed import print_retried
from qworker.cli.options import app_options, json_option, open_store
from qworker.cli.printing import bar, print_fields, progress_bar, relative, report, to_json, when
from qworker.cli.tables import print_table
from qworker.errors import QworkerError
from qworker.jobs.flow_handles import FlowState, progress_of
from qworker.util.durations import moment


@click.group()
@app_options
def batch() -> None:
    """Follow, cancel and retry batches."""


@batch.command("list")
@app_options
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@json_option
def list_batches(limit: int, as_json: bool) -> None:
    """List batches, newest first. One that has ended stays for a day."""
    states = batches.newest(open_store(), limit=limit)
    if as_json or not states:
        return report(as_json, states, "No batches.")
    print_table(
        ["id", "name", "status", "progress", "failed", "created"],
        (
            [
                s.id,
                s.name,
                s.status,
                _bar(s),
                s.failed,
                relative(moment((s.created_at or 0) * 1000)),
            ]
            for s in states
        ),
    )


@batch.command()
@app_options
@click.argument("batch_id", metavar="ID")
@click.option(
    "--wait", is_flag=True, help="Follow it until it ends; exit with 1 unless it succeeded."
)
@json_option
def show(batch_id: str, wait: bool, as_json: bool) -> None:
    """Show the counts of a batch or a chain."""
    store = open_store()
    state = batches.show(store, batch_id)
    if wait:
        with progress_bar("Waiting", lambda: state.total) as advance:
            shown = 0
            while state.status in ("running", "blocked"):
                advance(state.total - state.pending - shown)
                shown = state.total - state.pending
                time.sleep(0.2)
                state = batches.show(store, state.id)
    if as_json:
        click.echo(to_json(state))
    else:
        counts = ("pending", "succeeded", "failed", "cancelled", "dropped")
        print_fields(
            {"id": state.id, "name": state.name, "status": state.status, "progress": _bar(state)}
            | {name: getattr(state, name) for name in counts}
            | {"error": state.error, "created": when(moment((state.created_at or 0) * 1000))}
            | {"ended": when(moment((state.ended_at or 0) * 1000))}
        )
    raise SystemExit(int(wait and state.status != "succeeded"))


@batch.command()
@app_options
@click.argument("batch_id", metavar="ID")
@json_option
def cancel(batch_id: str, as_json: bool) -> None:
    """Cancel a batch's waiting members, and ask the running ones to stop."""
    store = open_store()
    state = batches.show(store, batch_id)
    if not control.cancel(store, state.id):
        raise QworkerError(f"the {state.kind} {state.id} is not running: it is {state.status}")
    report(as_json, batches.show(store, state.id), f"Cancelled {state.id}.")


@batch.command()
@app_options
@click.argument("batch_id", metavar="ID")
@json_option
def retry(batch_id: str, as_json: bool) -> None:
    """Retry a batch's failed members, and resume those that their failure stopped."""
    store = open_store()
    print_retried(batches.retry(store, batches.show(store, batch_id).id), as_json)


def _bar(state: FlowState) -> str:
    return bar(progress_of(state))
