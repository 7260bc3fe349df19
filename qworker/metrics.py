"""Counts runs in the runner, and adds the sums to Redis now and then."""

import bisect
import collections
import contextlib
import threading

from qworker.errors import QworkerError
from qworker.records import pack
from qworker.store import Store

# Upper bounds in milliseconds, four to a doubling, from 1/16 ms to about 12 days.
BUCKETS = [2 ** (n / 4) for n in range(-16, 121)]
OUTCOMES = ("succeeded", "failed", "retrying", "released", "interrupted", "cancelled", "dropped")

_SERIES_PER_REQUEST = 20
_SUCCESSES_KEPT = 200


class _Series:
    def __init__(self) -> None:
        self.outcomes: list[str] = []
        self.waits: list[float] = []
        self.runtimes: list[float] = []

    def counters(self) -> dict[str, float]:
        counters: dict[str, float] = dict(collections.Counter(self.outcomes))
        for prefix, values in (("w", self.waits), ("r", self.runtimes)):
            values.sort()
            counters[prefix + "_sum"] = sum(values)
            start = 0
            while start < len(values):
                bucket = min(bisect.bisect_left(BUCKETS, values[start]), len(BUCKETS) - 1)
                end = max(bisect.bisect_right(values, BUCKETS[bucket]), start + 1)
                counters[f"{prefix}{bucket}"] = counters.get(f"{prefix}{bucket}", 0) + end - start
                start = end
        return counters


class Recorder:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Only noted here, and summed in bulk, which is cheaper.
        self._samples: list[tuple[str, str, str, float | None, float, bytes]] = []
        self._flushing = threading.Lock()

    def count(
        self,
        queue: str,
        job: str,
        outcome: str,
        wait: float | None = None,
        runtime: float = 0,
        job_id: bytes = b"",
    ) -> None:
        self._samples.append((queue, job, outcome, wait, runtime, job_id))

    def flush(self) -> None:
        with self._flushing:
            samples = self._samples[:]
            del self._samples[: len(samples)]
        found: dict[tuple[str, str], _Series] = collections.defaultdict(_Series)
        for queue, job, outcome, wait, runtime, _ in samples:
            each = found[queue, job]
            each.outcomes.append(outcome)
            if wait is not None:
                each.waits.append(wait if wait > 0 else 0)
                each.runtimes.append(runtime)
        successes = [s[5] for s in samples[-_SUCCESSES_KEPT:] if s[5] and s[2] == "succeeded"]
        series = list(found.items())
        for start in range(0, len(series), _SERIES_PER_REQUEST):
            part = series[start : start + _SERIES_PER_REQUEST]
            amounts = {" ".join(name): each.counters() for name, each in part}
            # A full Redis refuses them; jobs matter more.
            with contextlib.suppress(QworkerError):
                self._store.call("metrics_add", pack(amounts), *(() if start else successes))
