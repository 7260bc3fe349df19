"""Counts runs in the runner, and adds the sums to Redis now and then."""

import collections
import contextlib
import threading

from qworker.engine.runner.run import Run
from qworker.errors import QworkerError
from qworker.store import Store
from qworker.store.format.metrics import Series, counters_of
from qworker.store.operations.metrics import AddMetrics

_SERIES_PER_REQUEST = 20
_SUCCESSES_KEPT = 200


class _Samples:
    def __init__(self) -> None:
        self.outcomes: list[str] = []
        self.waits: list[float] = []  # in milliseconds, as are the run times
        self.runtimes: list[float] = []


class Recorder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._samples: dict[Series, _Samples] = collections.defaultdict(_Samples)
        self._successes: collections.deque[str] = collections.deque(maxlen=_SUCCESSES_KEPT)
        self._lock = threading.Lock()

    def count(self, queue: str, job: str, outcome: str) -> None:
        """For a job that did not begin."""
        with self._lock:
            self._samples[queue, job].outcomes.append(outcome)

    def count_runs(self, runs: list[Run], fates: dict[str, str]) -> None:
        """Those without a fate have succeeded."""
        with self._lock:
            for run in runs:
                if run.is_hook or run.is_silent:
                    continue
                record, state, fate = run.record, run.state, fates.get(run.id, "succeeded")
                if run.has_begun:
                    samples = self._samples[state.queue, record.name]
                    wait = state.started - (state.since or record.dispatched)
                    samples.outcomes.append(fate)
                    samples.waits.append(wait if wait > 0 else 0)
                    samples.runtimes.append(run.runtime * 1000)
                    if fate == "succeeded":
                        self._successes.append(run.id)
                elif run.definition or fate == "failed":
                    samples = self._samples[state.queue, record.name]
                    samples.outcomes.append(fate)
                    # Its runner was killed before it could count the run.
                    if state.crash and run.duration:
                        samples.waits.append(max(state.crash.waited or 0, 0))
                        samples.runtimes.append(run.duration * 1000)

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
