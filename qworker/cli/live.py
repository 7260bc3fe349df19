"""The view of `qworker status --watch`."""

import contextlib
import time

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from qworker.admin import failed, history, status
from qworker.cli.printing import bar, cell, relative, table
from qworker.cli.status import QUEUE_HEADERS, WORKER_HEADERS, headline, queue_row, worker_row
from qworker.durations import human
from qworker.errors import StoreUnavailable
from qworker.store import Store

_LEVELS = " ▁▂▃▄▅▆▇█"
_MINUTES = 15


def show_live(store: Store) -> None:
    with contextlib.suppress(KeyboardInterrupt), Live(auto_refresh=False, screen=True) as live:
        while True:
            try:
                live.update(render(store), refresh=True)
            except StoreUnavailable as error:
                live.update(cell(error), refresh=True)
            time.sleep(1)


def render(store: Store) -> RenderableType:
    overview, past = status.overview(store), history.history(store)
    running = status.running_jobs(store, limit=100)[:10]
    failures = failed.newest(store, failed.Filter(), 5)
    sections = [
        table(
            [*QUEUE_HEADERS, f"done, {_MINUTES} min", "p95 wait", "p95 run"],
            (
                [*queue_row(queue), *_trend(past.queues.get(queue.name))]
                for queue in overview.queues
            ),
            "Queues",
        ),
        table(WORKER_HEADERS, map(worker_row, overview.workers), "Workers"),
        table(
            ["id", "job", "for", "progress"],
            ([job.id, job.job, human(job.runtime or 0), bar(job.progress)] for job in running),
            "Running",
        ),
        table(
            ["id", "job", "failed", "error"],
            (
                [job.id, job.job, relative(job.ended_at), (job.error or "")[:100]]
                for job in failures
            ),
            "Recent failures",
        ),
    ]
    parts: list[RenderableType] = [Text(headline(store.name, overview), style="bold")]
    for section in sections:
        if section.row_count:
            parts += ["", section]
    return Group(*parts)


def sparkline(values: list[int]) -> str:
    peak = max(values, default=0) or 1
    return "".join(_LEVELS[-(-value * (len(_LEVELS) - 1) // peak)] for value in values)


def _trend(series: history.Series | None) -> list[object]:
    if not series:
        return ["", "", ""]
    done, stats = series.succeeded[-_MINUTES:], series.stats
    spans = [human(each.p95) if each else "" for each in (stats.wait, stats.runtime)]
    return [Text.assemble((sparkline(done), "green"), f" {sum(done):,}"), *spans]
