"""`qworker status` and `qworker locks`."""

import time

import click

from qworker.admin import status as fleet
from qworker.admin.outbox import noting_outboxes
from qworker.cli.jobs import describe_holder
from qworker.cli.limits import print_overrides
from qworker.cli.options import (
    app_options,
    json_option,
    note_if_embedded,
    open_app_if_named,
    open_store,
)
from qworker.cli.overview import QUEUE_HEADERS, WORKER_HEADERS, headline, queue_row, worker_row
from qworker.cli.printing import report, say, to_json
from qworker.cli.tables import print_table
from qworker.util.text import one_line


@click.command()
@app_options
@click.option("--watch", is_flag=True, help="Keep a live view open, until Ctrl-C.")
@json_option
def status(watch: bool, as_json: bool) -> None:
    """Show the queues and the workers."""
    store, app = open_app_if_named(with_jobs=False)
    note_if_embedded(store)
    if watch and not as_json:
        from qworker.cli.live import show_live

        return show_live(store, app)
    while watch:
        click.echo(to_json(fleet.overview(store, app)))
        time.sleep(1)
    with noting_outboxes(app):
        overview = fleet.overview(store, app)
    if as_json:
        return click.echo(to_json(overview))
    say(headline(store, overview))
    for outbox in overview.outboxes:
        say(one_line(outbox.text, 1000))
    if overview.queues:
        click.echo()
        print_table(QUEUE_HEADERS, map(queue_row, overview.queues))
    if overview.overrides:
        click.echo()
        print_overrides(overview.overrides)
    if overview.workers:
        click.echo()
        print_table(WORKER_HEADERS, map(worker_row, overview.workers))


@click.command()
@app_options
@json_option
def locks(as_json: bool) -> None:
    """List each held key, who holds it and for how long, and how many wait."""
    gates = fleet.locks(open_store())
    if as_json or not gates:
        return report(as_json, gates, "No key is held.")
    print_table(
        ["key", "kind", "held by", "waiting"],
        (
            [g.key, g.kind, ", ".join(map(describe_holder, g.holders)), g.waiting_text]
            for g in gates
        ),
    )
