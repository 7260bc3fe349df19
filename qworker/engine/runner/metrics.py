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
        # Only noted here, and summed in bulk, which is cheaper.
        self._samples: list[tuple[str, str, str, float | None, float, str]] = []
        self._flushing = threading.Lock()

    def count(
        self,
        queue: str,
        job: str,
        outcome: str,
        wait: float | None = None,
        runtime: float = 0,
        job_id: str = "",
    ) -> None:
        self._samples.append((queue, job, outcome, wait, runtime, job_id))

    def flush(self) -> None:
        with self._flushing:
            samples = self._samples[:]
            del self._samples[: len(samples)]
        found: dict[Series, _Samples] = collections.defaultdict(_Samples)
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
            amounts = {name: counters_of(s.outcomes, s.waits, s.runtimes) for name, s in part}
            # A full Redis refuses them; jobs matter more.
            with contextlib.suppress(QworkerError):
                self._store.call(AddMetrics(amounts, () if start else successes))
