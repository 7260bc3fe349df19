import time

import click

from qworker.admin import status as fleet
from qworker.cli.jobs import describe_holder
from qworker.cli.options import app_options, json_option, open_store
from qworker.cli.printing import print_table, relative, report, say, to_json
from qworker.durations import human
from qworker.text import plural

QUEUE_HEADERS = ["queue", "delayed", "ready", "blocked", "running", "failed", "oldest", "state"]
WORKER_HEADERS = ["worker", "state", "queues", "runners", "busy", "up"]


@click.command()
@app_options
@click.option("--watch", is_flag=True, help="Keep a live view open, until Ctrl-C.")
@json_option
def status(watch: bool, as_json: bool) -> None:
    """Show the queues and the workers."""
    store = open_store()
    if watch and not as_json:
        from qworker.cli.live import show_live

        return show_live(store)
    while watch:
        click.echo(to_json(fleet.overview(store)))
        time.sleep(1)
    overview = fleet.overview(store)
    if as_json:
        return click.echo(to_json(overview))
    say(headline(store.name, overview))
    if overview.queues:
        click.echo()
        print_table(QUEUE_HEADERS, map(queue_row, overview.queues))
    if overview.workers:
        click.echo()
        print_table(WORKER_HEADERS, map(worker_row, overview.workers))


def headline(app_name: str, overview: fleet.Overview) -> str:
    workers = plural(sum(worker.state != "silent" for worker in overview.workers), "worker")
    pause = "; every queue is paused" if overview.paused else ""
    return f"{app_name}: {overview.total:,} pending, {overview.failed:,} failed, {workers}{pause}"


def queue_row(queue: fleet.QueueStatus) -> list[object]:
    state = "no worker" if queue.size and not queue.workers else ""
    if queue.paused:
        state = f"resumes {relative(queue.paused_until)}" if queue.paused_until else "paused"
    counts = queue.delayed, queue.ready, queue.blocked, queue.running, queue.failed
    return [queue.name, *counts, human(queue.oldest_age) if queue.ready else "", state]


def worker_row(worker: fleet.WorkerStatus) -> list[object]:
    return [
        f"{worker.host}:{worker.pid}",
        f"{worker.state}, but new code does not import" if worker.import_error else worker.state,
        ",".join(worker.queues) or "all",
        len(worker.runners),
        f"{len(worker.jobs)}/{len(worker.runners) * worker.concurrency}",
        human(round(worker.uptime)),
    ]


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
        ([g.key, g.kind, ", ".join(map(describe_holder, g.holders)), g.waiting] for g in gates),
    )
