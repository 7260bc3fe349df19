"""The app's state in Prometheus's text format."""

import collections
from collections.abc import Callable, Iterator

from qworker.admin import history, status
from qworker.admin.outbox import OutboxStatus
from qworker.app import App
from qworker.errors import MissingExtra
from qworker.store import Store
from qworker.store.format.metrics import (
    BUCKETS,
    OUTCOMES,
    Counters,
    Measure,
    histogram,
    total_seconds,
)

try:
    from prometheus_client import CONTENT_TYPE_LATEST as CONTENT_TYPE
    from prometheus_client import CollectorRegistry, Metric, generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
    from prometheus_client.registry import Collector
except ImportError as error:
    raise MissingExtra("metrics", error) from None

__all__ = ["CONTENT_TYPE", "render"]

# Every eighth bound of the stored buckets: 1 ms, 4 ms, 16 ms, and so on to 70 minutes.
_BOUNDS = [bound / 1000 for bound in BUCKETS[16:105:8]]

# Each one's name, its meaning, its figure for one outbox, and how those of several combine.
_OUTBOX_GAUGES: list[
    tuple[str, str, Callable[[OutboxStatus], float | None], Callable[[list[float]], float]]
] = [
    ("unsent_rows", "Committed, and not yet in Redis.", lambda each: each.unsent, sum),
    ("set_aside_rows", "Rows that could not be admitted.", lambda each: each.set_aside, sum),
    (
        "oldest_age_seconds",
        "How long the oldest unsent row has waited.",
        lambda each: None if each.unsent is None else each.oldest_age or 0,
        max,
    ),
    ("trouble", "1 while it cannot be read or sent from.", lambda each: bool(each.trouble), max),
]


def render(store: Store, app: App | None = None) -> bytes:
    registry = CollectorRegistry()
    registry.register(_AppCollector(store, app))
    return generate_latest(registry)


class _AppCollector(Collector):
    def __init__(self, store: Store, app: App | None) -> None:
        self._store, self._app = store, app

    def collect(self) -> Iterator[Metric]:
        overview = status.overview(self._store, self._app)
        yield from self._gauges(overview)
        yield from self._outbox_gauges(overview.outboxes)
        totals = history.totals(self._store)
        runs = CounterMetricFamily(
            "qworker_runs", "Runs, by how they ended.", labels=["app", "queue", "name", "outcome"]
        )
        for (queue, job), counters in totals.items():
            for outcome in OUTCOMES:
                runs.add_metric([self._store.name, queue, job, outcome], counters.get(outcome, 0))
        yield runs
        yield self._histogram(
            "qworker_wait_seconds", "From being due to starting.", totals, Measure.WAIT
        )
        yield self._histogram(
            "qworker_run_seconds", "From starting to ending.", totals, Measure.RUN
        )

    def _gauges(self, overview: status.Overview) -> Iterator[Metric]:
        app = self._store.name
        jobs = GaugeMetricFamily(
            "qworker_jobs", "Jobs, by state.", labels=["app", "queue", "state"]
        )
        for queue in overview.queues:
            for state in ("delayed", "ready", "blocked", "running", "failed"):
                jobs.add_metric([app, queue.name, state], getattr(queue, state))
        yield jobs
        for name, field, meaning in (
            ("oldest_job_age_seconds", "oldest_age", "How long a job has waited for a runner."),
            ("queue_workers", "workers", "Workers that take from the queue."),
            ("queue_paused", "paused", "1 while the queue is paused."),
        ):
            gauge = GaugeMetricFamily(f"qworker_{name}", meaning, labels=["app", "queue"])
            for queue in overview.queues:
                gauge.add_metric([app, queue.name], getattr(queue, field))
            yield gauge
        workers = GaugeMetricFamily(
            "qworker_workers", "Workers, by state.", labels=["app", "state"]
        )
        for state in status.WORKER_STATES:
            workers.add_metric([app, state], sum(w.state == state for w in overview.workers))
        yield workers

    def _outbox_gauges(self, outboxes: list[OutboxStatus]) -> Iterator[Metric]:
        for name, meaning, figure_of, combine in _OUTBOX_GAUGES if outboxes else ():
            gauge = GaugeMetricFamily(f"qworker_outbox_{name}", meaning, labels=["app", "database"])
            # Shards may share a name, and two samples must not share their labels.
            figures = collections.defaultdict(list)
            for outbox in outboxes:
                if (figure := figure_of(outbox)) is not None:
                    figures[outbox.database].append(figure)
            for database, each in figures.items():
                gauge.add_metric([self._store.name, database], combine(each))
            yield gauge

    def _histogram(
        self,
        name: str,
        meaning: str,
        totals: dict[tuple[str, str], Counters],
        measure: Measure,
    ) -> Metric:
        family = HistogramMetricFamily(name, meaning, labels=["app", "queue", "name"])
        for (queue, job), counters in totals.items():
            cumulative = histogram(counters, measure)
            buckets = [
                (label, max((count for upper, count in cumulative if upper <= bound), default=0))
                for label, bound in [*((str(b), b) for b in _BOUNDS), ("+Inf", float("inf"))]
            ]
            total = total_seconds(counters, measure)
            family.add_metric([self._store.name, queue, job], buckets, total)
        return family
