"""Counts runs in the runner, and adds the sums to Redis now and then."""

import collections
import contextlib
import threading

from qworker.errors import QworkerError
from qworker.store import Store
from qworker.store.format.metrics import Series, counters_of
from qworker.store.operations.metrics import AddMetrics

_SERIES_PER_REQUEST = 20
_SUCCESSES_KEPT = 200


class _Samples:
    def __init__(self) -> None:
        self.outcomes: list[str] = []
        self.waits: list[float] = []
        self.runtimes: list[float] = []


class Recorder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._samples: dict[Series, _Samples] = collections.defaultdict(_Samples)
        self._successes: collections.deque[str] = collections.deque(maxlen=_SUCCESSES_KEPT)
        self._lock = threading.Lock()

    def count(
        self,
        queue: str,
        job: str,
        outcome: str,
        wait: float | None = None,
        runtime: float = 0,
        job_id: str = "",
    ) -> None:
        """The times are milliseconds. A job that did not begin has no `wait`."""
        with self._lock:
            samples = self._samples[queue, job]
            samples.outcomes.append(outcome)
            if wait is not None:
                samples.waits.append(wait if wait > 0 else 0)
                samples.runtimes.append(runtime)
            if job_id and outcome == "succeeded":
                self._successes.append(job_id)

    def flush(self) -> None:
        with self._lock:
            series, successes = list(self._samples.items()), list(self._successes)
            self._samples.clear()
            self._successes.clear()
        for start in range(0, len(series), _SERIES_PER_REQUEST):
            part = series[start : start + _SERIES_PER_REQUEST]
            amounts = {name: counters_of(s.outcomes, s.waits, s.runtimes) for name, s in part}
            # A full Redis refuses them; jobs matter more.
            with contextlib.suppress(QworkerError):
                self._store.call(AddMetrics(amounts, () if start else successes))
