"""The thread of the worker that keeps in touch with Redis, so that no outage holds up the main one.

About once a second it sends a beat, which renews the leases. Redis's answer is a pulse.
"""

import math
import queue
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from qworker.engine.options import WorkOptions
from qworker.engine.output import Output
from qworker.engine.worker.chores import Chores
from qworker.engine.worker.clock import RedisClock
from qworker.engine.worker.scheduler import Scheduler
from qworker.errors import ConfigError, QworkerError, StoreUnavailable
from qworker.store import Store
from qworker.store.format.schedules import Schedule
from qworker.store.format.workers import WorkerInfo
from qworker.store.operations.leases import Beat, Pulse
from qworker.store.operations.recall import Recall
from qworker.store.operations.remains import Remains
from qworker.store.operations.server import ReadClock
from qworker.store.transport.waiter import Waiter
from qworker.util.ids import new_id
from qworker.util.text import plural

# Seconds. A beat that takes longer shows that jobs may have had to wait for Redis too.
_SLOW_BEAT = 0.5


class Renewal(NamedTuple):
    pulse: Pulse
    sent: float  # when the beat was sent, on the monotonic clock
    leases: list[str]  # those that it renewed
    outage: float  # for how many seconds Redis may not have answered, before this


class Heartbeat:
    """It begins with `start_with`, since only a runner can tell where the app's Redis is."""

    def __init__(
        self,
        options: WorkOptions,
        output: Output,
        describe: Callable[[], WorkerInfo],
        deliver: Callable[[Renewal | Exception], None],
    ) -> None:
        self._options, self._output = options, output
        self._describe, self._deliver = describe, deliver
        self.id = new_id()
        self.clock = RedisClock()
        self.store: Store | None = None
        # When the main loop last ran. If it is stuck, no one enforces deadlines or resumes runners.
        self.attended = time.monotonic()
        self.isolates_suspects = True
        self._chores = Chores(output)
        self.scheduler = Scheduler(output, deliver)
        self._interval = min(1, options.retry_after / 5)
        self._quota = options.max_jobs
        self._waiter: Waiter | None = None
        self._requests: queue.SimpleQueue[str | Recall | Remains | None] = queue.SimpleQueue()
        self._opening: list[str] = []
        self._open: list[str] = []
        self._recalls: list[Recall] = []
        self._closing: list[Remains] = []
        self._unclosed: set[Remains] = set()  # also those that are still among the requests
        self._is_leaving = False
        self._last_beat = math.inf
        self._trouble = ""

    def start_with(self, store: Store) -> None:
        store.patience = 0
        self.store, self._waiter = store, Waiter(store.client, self.id)
        self._thread = threading.Thread(
            None, self._run, "qworker-heartbeat", (store, self._waiter), daemon=True
        )
        self._thread.start()

    def open_lease(self, lease: str) -> None:
        self._request(lease)

    def recall(self, recall: Recall) -> None:
        self._request(recall)

    def close_lease(self, remains: Remains) -> None:
        self._unclosed.add(remains)
        self._request(remains)

    @property
    def expects_jobs(self) -> bool:
        """Whether jobs may soon come back, from a dead runner or a silent worker."""
        return bool(self._unclosed) or self._chores.is_in_doubt

    def learn_of_code(self, schedules: list[Schedule], hookless: list[str]) -> None:
        self._chores.hookless = hookless
        self.scheduler.learn_of_code(schedules)

    def beat_now(self) -> None:
        if self._waiter:
            self._waiter.wake()

    def finish(self) -> None:
        """Sends the last beat. If Redis is away, the leases run out by themselves."""
        self.scheduler.finish()
        if self.store:
            self._request(None)
            self._thread.join(timeout=3 * self.store.client.endpoint.timeout)
        if ended := sum(len(remains.ended) for remains in self._unclosed.copy()):
            self._output.warning(
                f"Redis is away, so {plural(ended, 'job')} that had ended will count as crashed"
            )

    def _run(self, store: Store, waiter: Waiter) -> None:
        interval = self._interval
        while not self._is_leaving:
            began, pause = time.monotonic(), interval
            self._take_requests()
            try:
                if not self.clock.is_known:
                    self.clock.start(store.call(ReadClock()))
                if self._is_leaving or began - self.attended < self._options.retry_after:
                    pause = min(self._beat(store), interval - (time.monotonic() - began))
            except Exception as error:
                is_fatal = isinstance(error, ConfigError) and self._last_beat == math.inf
                if is_fatal or not isinstance(error, QworkerError):
                    return self._deliver(error)
                self._report_trouble(str(error))
                pause = min(interval, 0.25)
            if not self._is_leaving:
                (waiter.sleep if self._trouble else waiter.listen)(pause)

    def _request(self, request: str | Recall | Remains | None) -> None:
        self._requests.put(request)
        self.beat_now()

    def _take_requests(self) -> None:
        while not self._requests.empty():
            request = self._requests.get()
            if request is None:
                self._is_leaving = True
            elif isinstance(request, str):
                self._opening.append(request)
            elif isinstance(request, Recall):
                self._recalls.append(request)
            else:
                self._closing.append(request)
                closed = request.closing.lease
                self._opening = [lease for lease in self._opening if lease != closed]
                self._open = [lease for lease in self._open if lease != closed]

    def _beat(self, store: Store) -> float:
        """Returns the seconds until there is other work than the next beat."""
        if self._recalls:
            _send_recalls(store, self._recalls)
            self._recalls = []
        for remains in self._closing:
            store.run(remains.settle())
        options, sent = self._options, time.monotonic()
        (least, most), info = options.processes, self._describe()
        beat = Beat(
            worker=self.id,
            restart=self.clock.restart,
            isolates=options.concurrency > 1 and self.isolates_suspects,
            term=round(options.retry_after * 1000),
            tries=options.tries,
            info=info,
            open=self._opening,
            renew=self._open,
            close=[remains.closing for remains in self._closing],
            quota=self._quota,
            leaving=self._is_leaving,
            backlog_of=options.queue.only if most > least else None,
            exchanges={runner.lease: runner.exchanges for runner in info.runners},
        )
        while (pulse := store.call(beat)).is_closing:
            pass
        received = time.monotonic()
        self.clock.set(pulse.now)
        self._open = [lease for lease in self._open + self._opening if lease not in pulse.lost]
        self._unclosed.difference_update(self._closing)
        self._opening, self._closing = [], []
        # Whatever kept this worker from Redis may have kept the others away too, even if some
        # other caller has reached it all along.
        if self._trouble or received - min(sent, self._last_beat) > options.retry_after / 2:
            self._chores.reclaim_from = received + options.retry_after
        if self._trouble:
            self._output.warning("Redis is back")
        # An outage may have begun just after the beat before, so all the time since then counts.
        gap = max(received - self._last_beat, 0)
        is_late = received - sent > _SLOW_BEAT or gap > self._interval + _SLOW_BEAT
        outage = gap if is_late or self._trouble else 0
        is_first, self._last_beat, self._trouble = self._last_beat == math.inf, received, ""
        self._quota = self._quota if pulse.quota is None else pulse.quota
        # A worker reclaims before its first claim; later, renewals must not wait for that.
        if is_first:
            self._chores.do(store)
            self.scheduler.start_with(store)
        self._deliver(Renewal(pulse, sent, list(self._open), outage))
        return 0 if self._is_leaving else self._chores.do(store)

    def _report_trouble(self, trouble: str) -> None:
        if not self._trouble:
            self._output.warning(f"waiting for Redis: {trouble}")
        self._trouble = trouble


def _send_recalls(store: Store, recalls: list[Recall]) -> None:
    """In one round trip, or those of many runners could keep the beat waiting past the lease."""
    try:
        store.call(recalls[0].join(recalls))
    except StoreUnavailable:
        raise
    except QworkerError:
        pass  # It must not hold up the beats. The runner hands those jobs back too, in its time.
