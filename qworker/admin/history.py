"""Throughput and percentiles over time, from the counters that runners keep."""

import bisect
import itertools
from collections import defaultdict
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from qworker.admin.jobs import by_field, moment
from qworker.metrics import BUCKETS, OUTCOMES
from qworker.store import Store

Span = Literal["hour", "week"]
Counters = dict[str, float]

_SPANS = {"hour": ("minute", 60, 60), "week": ("hour", 3600, 168)}
_STEPS_PER_REQUEST = 12

_decode = msgspec.msgpack.Decoder(Counters).decode


class Percentiles(Struct):
    """Seconds, each within 10% of the true figure."""

    p50: float
    p95: float
    p99: float


class Stats(Struct):
    succeeded: int
    failed: int
    retrying: int
    released: int
    interrupted: int
    cancelled: int
    dropped: int
    wait: Percentiles | None
    runtime: Percentiles | None


class Series(Struct):
    """Its stats over the whole span, and its successes and failures in each step."""

    stats: Stats
    succeeded: list[int]
    failed: list[int]


class History(Struct):
    """The last hour by the minute, or the last week by the hour. The last step is under way."""

    step: int
    times: list[datetime | None]
    steps: list[Stats]
    total: Stats
    queues: dict[str, Series]
    jobs: dict[str, Series]


def history(
    store: Store, span: Span = "hour", *, queue: str | None = None, job: str | None = None
) -> History:
    unit, step, length = _SPANS[span]
    last = store.call("clock")[0] // 1_000_000 // step
    numbers = range(last - length + 1, last + 1)
    steps: list[dict[tuple[str, str], Counters]] = []
    for start in range(0, length, _STEPS_PER_REQUEST):
        steps += _read(store, *(f"{unit}:{n}" for n in numbers[start : start + _STEPS_PER_REQUEST]))
    steps = [
        {
            name: each
            for name, each in series.items()
            if queue in (None, name[0]) and job in (None, name[1])
        }
        for series in steps
    ]
    by_step = [_sum(list(series.values())) for series in steps]
    return History(
        step,
        [moment(number * step * 1000) for number in numbers],
        [_stats(counters) for counters in by_step],
        _stats(_sum(by_step)),
        _series_by(steps, 0),
        _series_by(steps, 1),
    )


def totals(store: Store) -> dict[tuple[str, str], Counters]:
    """Each queue and job's counters since the app began."""
    return _read(store, "total")[0]


def histogram(counters: Counters, prefix: Literal["w", "r"]) -> list[tuple[float, int]]:
    """Upper bounds in seconds, each with how many waits or runs were at most that long."""
    buckets = sorted(
        (int(n[1:]), v) for n, v in counters.items() if n[0] == prefix and n[1].isdigit()
    )
    running = itertools.accumulate(int(amount) for _, amount in buckets)
    return [(BUCKETS[i] / 1000, total) for (i, _), total in zip(buckets, running, strict=True)]


def _read(store: Store, *spans: str) -> list[dict[tuple[str, str], Counters]]:
    return [
        {name.partition(" ")[::2]: _decode(data) for name, data in by_field(flat).items()}
        for flat in store.call("metrics_read", *spans)
    ]


def _sum(parts: list[Counters]) -> Counters:
    total = dict(parts[0]) if parts else {}
    for counters in parts[1:]:
        for name, amount in counters.items():
            total[name] = total.get(name, 0) + amount
    return total


def _series_by(steps: list[dict[tuple[str, str], Counters]], part: int) -> dict[str, Series]:
    found: dict[str, list[tuple[int, Counters]]] = defaultdict(list)
    for index, series in enumerate(steps):
        for name, counters in series.items():
            found[name[part]].append((index, counters))
    result = {}
    for label, entries in sorted(found.items()):
        each = Series(_stats(_sum([c for _, c in entries])), [0] * len(steps), [0] * len(steps))
        for index, counters in entries:
            each.succeeded[index] += int(counters.get("succeeded", 0))
            each.failed[index] += int(counters.get("failed", 0))
        result[label] = each
    return result


def _stats(counters: Counters) -> Stats:
    return Stats(
        **{outcome: int(counters.get(outcome, 0)) for outcome in OUTCOMES},
        wait=_percentiles(histogram(counters, "w")),
        runtime=_percentiles(histogram(counters, "r")),
    )


def _percentiles(cumulative: list[tuple[float, int]]) -> Percentiles | None:
    if not cumulative:
        return None
    counts = [count for _, count in cumulative]
    # The middle of the bucket, whose width is a quarter of a doubling.
    return Percentiles(
        *(
            cumulative[bisect.bisect_left(counts, share * counts[-1])][0] / 2**0.125
            for share in (0.5, 0.95, 0.99)
        )
    )
