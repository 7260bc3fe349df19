"""The one thread of the worker that talks to Redis, so that no outage holds up the others."""

import math
import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable

import msgspec
from msgspec import Struct

from qworker.config import WorkOptions
from qworker.errors import ConfigError, QworkerError
from qworker.output import Output
from qworker.records import Beat, Closing, WorkerInfo, new_id, pack
from qworker.store import Store
from qworker.store.waiter import Waiter
from qworker.worker.chores import Chores


class Pulse(Struct):
    """Redis's answer to a beat, with when that was sent and which leases it renewed."""

    now: float
    lost: list[str]
    restart: float
    rolling: float
    cancels: list[str]
    backlog: float
    quota: int | None = None
    sent: float = 0
    leases: list[str] = []


class Heartbeat(threading.Thread):
    def __init__(
        self,
        store: Store,
        options: WorkOptions,
        output: Output,
        describe: Callable[[], WorkerInfo],
        deliver: Callable[[Pulse | Exception], None],
    ) -> None:
        super().__init__(name="qworker-heartbeat", daemon=True)
        self._store, self._options, self._output = store, options, output
        self._describe, self._deliver = describe, deliver
        store.patience = 0
        self.id = new_id()
        self.born = 0.0
        self.chores = Chores(store, output)
        # When the main loop last ran. If it is stuck, no one enforces deadlines or resumes runners.
        self.attended = time.monotonic()
        self._quota = options.max_jobs
        self._clock_offset = 0.0
        self._waiter = Waiter(store)
        self._requests: queue.SimpleQueue[str | Closing | None] = queue.SimpleQueue()
        self._opening: list[str] = []
        self._open: list[str] = []
        self._closing: list[Closing] = []
        self._is_leaving = False
        self._last_beat = math.inf
        self._trouble = ""

    def open_lease(self, lease: str) -> None:
        self._request(lease)

    def close_lease(self, closing: Closing) -> None:
        self._request(closing)

    def beat_now(self) -> None:
        self._waiter.wake()

    def finish(self) -> None:
        """Sends the last beat. If Redis is away, the leases run out by themselves."""
        self._request(None)
        self.join(timeout=3 * self._store.client.endpoint.timeout)

    def redis_time(self, monotonic: float) -> float:
        return monotonic * 1000 + self._clock_offset

    def run(self) -> None:
        interval = min(1, self._options.retry_after / 5)
        markers = None
        while not self._is_leaving:
            began, pause = time.monotonic(), interval
            self._take_requests()
            try:
                markers = markers or self._introduce()
                if self._is_leaving or began - self.attended < self._options.retry_after:
                    pause = min(self._beat(), interval - (time.monotonic() - began))
            except Exception as error:
                is_fatal = isinstance(error, ConfigError) and self._last_beat == math.inf
                if is_fatal or not isinstance(error, QworkerError):
                    return self._deliver(error)
                self._report_trouble(str(error))
                pause = min(interval, 0.25)
            if not self._is_leaving:
                self._waiter.wait(None if self._trouble else markers, pause)

    def _request(self, request: str | Closing | None) -> None:
        self._requests.put(request)
        self._waiter.wake()

    def _take_requests(self) -> None:
        while not self._requests.empty():
            request = self._requests.get()
            if request is None:
                self._is_leaving = True
            elif isinstance(request, str):
                self._opening.append(request)
            else:
                self._closing.append(request)
                self._opening = [lease for lease in self._opening if lease != request.lease]
                self._open = [lease for lease in self._open if lease != request.lease]

    def _introduce(self) -> list[bytes]:
        microseconds, (restart, restart_by) = self._store.call("clock")
        self._clock_offset = microseconds / 1000 - time.monotonic() * 1000
        # From the start of the process, so that a restart during its imports is not missed.
        self.born = microseconds / 1000 - _process_age() * 1000
        # Unless it is `qworker restart; exec qworker work`, which is one process.
        if restart_by == f"{socket.gethostname()} {os.getpid()}".encode():
            self.born = max(self.born, float(restart) + 0.5)
        return self._store.call("markers", self.id)  # type: ignore[no-any-return]

    def _beat(self) -> float:
        """Returns the seconds until there is other work than the next beat."""
        options, sent = self._options, time.monotonic()
        (least, most), info = options.processes, self._describe()
        beat = Beat(
            self.id,
            self.born,
            round(options.retry_after * 1000),
            msgspec.json.encode(info).decode(),
            self._opening,
            self._open,
            self._closing,
            self._quota,
            self._is_leaving,
            options.queue.names if most > least else None,
            {runner.lease: runner.exchanges for runner in info.runners},
        )
        pulse = msgspec.msgpack.decode(self._store.call("beat", pack(beat)), type=Pulse)
        received = time.monotonic()
        self._clock_offset = pulse.now - received * 1000
        self._open = [lease for lease in self._open + self._opening if lease not in pulse.lost]
        self._opening, self._closing = [], []
        # Whatever kept this worker from Redis may have kept the others away too.
        if self._trouble or received - min(sent, self._last_beat) > options.retry_after / 2:
            self.chores.reclaim_from = received + options.retry_after
        if self._trouble:
            self._output.warning("Redis is back")
        is_first, self._last_beat, self._trouble = self._last_beat == math.inf, received, ""
        pulse.sent, pulse.leases = sent, list(self._open)
        self._quota = self._quota if pulse.quota is None else pulse.quota
        # A worker reclaims before its first claim; later, renewals must not wait for that.
        if is_first:
            self.chores.do(self._clock_offset)
        self._deliver(pulse)
        return 0 if self._is_leaving else self.chores.do(self._clock_offset)

    def _report_trouble(self, trouble: str) -> None:
        if not self._trouble:
            self._output.warning(f"waiting for Redis: {trouble}")
        self._trouble = trouble


def _process_age() -> float:
    if sys.platform == "linux":
        # psutil adds the boot time, which Linux gives only to the second.
        with open("/proc/self/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19])
        return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    import psutil

    return time.time() - psutil.Process().create_time()
