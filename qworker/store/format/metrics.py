"""The counters that are kept for each queue and job: outcomes, and two histograms of times."""

import bisect
import collections
import enum
import itertools

# Upper bounds in milliseconds, four to a doubling, from 1/16 ms to about 12 days.
BUCKETS = [2 ** (n / 4) for n in range(-16, 121)]
OUTCOMES = (
    *("succeeded", "failed", "retrying", "released", "suspended", "interrupted"),
    *("cancelled", "dropped"),
)

Series = tuple[str, str]  # a queue and a job
Counters = dict[str, float]  # by outcome, and by the names that this module makes


class Measure(enum.StrEnum):
    WAIT = "w"  # from being due to starting
    RUN = "r"


_BOUNDS = [bound / 1000 for bound in BUCKETS]
_BUCKET_NAMES = {measure: [f"{measure}{i}" for i in range(len(BUCKETS))] for measure in Measure}


def counters_of(outcomes: list[str], waits: list[float], runtimes: list[float]) -> Counters:
    """The times are milliseconds."""
    counters: Counters = dict(collections.Counter(outcomes))
    for measure, times in ((Measure.WAIT, sorted(waits)), (Measure.RUN, sorted(runtimes))):
        counters[f"{measure}_sum"] = sum(times)
        start = 0
        while start < len(times):
            bucket = min(bisect.bisect_left(BUCKETS, times[start]), len(BUCKETS) - 1)
            end = max(bisect.bisect_right(times, BUCKETS[bucket]), start + 1)
            name = _BUCKET_NAMES[measure][bucket]
            counters[name] = counters.get(name, 0) + end - start
            start = end
    return counters


def histogram(counters: Counters, measure: Measure) -> list[tuple[float, int]]:
    """Upper bounds in seconds, each with how many waits or runs were at most that long."""
    amounts = [int(counters.get(name, 0)) for name in _BUCKET_NAMES[measure]]
    running = zip(_BOUNDS, itertools.accumulate(amounts), strict=True)
    return list(itertools.compress(running, amounts))


def total_seconds(counters: Counters, measure: Measure) -> float:
    return counters.get(f"{measure}_sum", 0) / 1000
