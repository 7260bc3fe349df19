"""Redis's time, as a worker knows it. By this clock, a restart applies to all born before it."""

import os
import socket
import sys
import time

import psutil

from qworker.store.operations.server import Clock


class RedisClock:
    """All its times are milliseconds, and 0 until Redis has first answered."""

    def __init__(self) -> None:
        self.born = 0.0  # when this worker began
        self.last_pulse = 0.0  # the time of the latest pulse that the main loop has acted on
        self._offset = 0.0

    def set(self, now: float) -> None:
        self._offset = now - time.monotonic() * 1000

    def start(self, clock: Clock) -> None:
        self.set(clock.now)
        # From the start of the process, so that a restart during its imports is not missed.
        born = clock.now - _process_age() * 1000
        # Unless it is `qworker restart; exec qworker work`, which is one process.
        if clock.restart_by == f"{socket.gethostname()} {os.getpid()}":
            born = max(born, clock.restart + 0.5)
        self.born = born

    def now(self) -> float:
        return time.monotonic() * 1000 + self._offset if self.born else 0

    def birth_of(self, spawned: float) -> float:
        """For a runner: never before the last pulse, whose rolling flag may be why it exists."""
        return self.born and max(spawned * 1000 + self._offset, self.last_pulse or self.born)


def _process_age() -> float:
    started = psutil.Process().create_time()
    if sys.platform == "linux":
        # psutil has added the boot time, which Linux gives only to the second.
        return time.clock_gettime(time.CLOCK_BOOTTIME) - (started - psutil.boot_time())
    return time.time() - started
