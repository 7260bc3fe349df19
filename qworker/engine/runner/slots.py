"""Slots are where jobs run, one job in each: on the loop's own thread if there is one slot, else on
other threads and an event loop.
"""

import contextvars
import os
import queue
import threading
from collections.abc import Callable

from qworker.engine.runner.coroutines import Coroutines
from qworker.engine.runner.execute import execute
from qworker.engine.runner.policy import Policy
from qworker.engine.runner.run import Run


class Slots:
    def __init__(
        self, size: int, policy: Policy, ended: Callable[[Run], None], wake: Callable[[], None]
    ) -> None:
        self._is_shared, self._policy, self._ended, self._wake = size > 1, policy, ended, wake
        self._pid = os.getpid()
        # Each job gets a copy, so none sees the variables of the one before.
        self._variables = contextvars.copy_context()
        self._idle_threads: list[queue.SimpleQueue[Run]] = []
        self._coroutines: Coroutines | None = None

    def start(self, runs: list[Run]) -> None:
        coroutines = []
        for run in runs:
            if run.is_async:
                coroutines.append(run)
            elif self._is_shared:
                (self._idle_threads.pop() if self._idle_threads else self._new_thread()).put(run)
            else:
                self._call(run)
                self._ended(run)
        if coroutines:
            (self._coroutines or self._new_event_loop()).start(coroutines)

    def close(self) -> None:
        if self._coroutines:
            self._coroutines.close()

    def _call(self, run: Run) -> None:
        # With a default, `next` spares the cost of raising StopIteration.
        self._variables.copy().run(next, execute(run, self._policy, self._pid).__await__(), None)

    def _new_thread(self) -> queue.SimpleQueue[Run]:
        """Only when none is idle, since each may come to hold a database connection."""
        inbox: queue.SimpleQueue[Run] = queue.SimpleQueue()
        threading.Thread(target=self._serve, args=(inbox,), name="qworker-job", daemon=True).start()
        return inbox

    def _serve(self, inbox: queue.SimpleQueue[Run]) -> None:
        while True:
            self._call(run := inbox.get())
            self._idle_threads.append(inbox)
            self._ended(run)
            del run
            self._wake()

    def _new_event_loop(self) -> Coroutines:
        wake = self._wake if self._is_shared else None
        self._coroutines = Coroutines(self._policy, self._variables, self._ended, wake)
        return self._coroutines
