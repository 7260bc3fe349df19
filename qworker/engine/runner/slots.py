"""Slots are where jobs run, one job in each.

With one slot, the main thread runs both the runner's loop and the job. With several, the runner's
loop and each plain function get a thread, and the main thread is left to the coroutines.
"""

import contextvars
import queue
import threading
from collections.abc import Callable
from typing import NoReturn

from qworker.engine.runner.coroutines import Coroutines
from qworker.engine.runner.execute import Executor
from qworker.engine.runner.run import Run


class Slots:
    """`break_down` gets any error that would otherwise end a thread, and so lose its slot."""

    def __init__(
        self,
        size: int,
        executor: Executor,
        ended: Callable[[Run], None],
        wake: Callable[[], None],
        break_down: Callable[[BaseException], NoReturn],
    ) -> None:
        self._is_shared, self._executor, self._ended, self._wake = size > 1, executor, ended, wake
        self._break_down = break_down
        # Each job gets a copy, so none sees the variables of the one before.
        self._variables = contextvars.copy_context()
        self._idle_threads: list[queue.SimpleQueue[Run]] = []
        self._for_main_thread: queue.SimpleQueue[Coroutines | None] = queue.SimpleQueue()
        self.coroutines: Coroutines | None = None

    def host(self, loop: Callable[[], None]) -> None:
        """Runs the runner's loop, which calls `start`, to its end."""
        if not self._is_shared:
            return self._guarded(loop)

        def loop_and_finish() -> None:
            loop()
            self._for_main_thread.put(None)
            if self.coroutines:
                self.coroutines.finish()

        self._spawn("qworker-exchange", contextvars.copy_context().run, loop_and_finish)
        if coroutines := self._for_main_thread.get():
            self._guarded(coroutines.serve)

    def start(self, runs: list[Run]) -> list[Run]:
        """Returns those for which the system would give no thread."""
        coroutines, unstarted = [], []
        for run in runs:
            if run.is_async:
                coroutines.append(run)
            elif not self._is_shared:
                self._call(run)
                self._ended(run)
            elif inbox := self._idle_threads.pop() if self._idle_threads else self._new_thread():
                inbox.put(run)
            else:
                unstarted.append(run)
        if coroutines:
            (self.coroutines or self._new_event_loop()).start(coroutines)
        return unstarted

    def close(self) -> None:
        if self.coroutines:
            self.coroutines.close()

    def _call(self, run: Run) -> None:
        # With a default, `next` spares the cost of raising StopIteration.
        self._variables.copy().run(next, self._executor.execute(run).__await__(), None)

    def _new_thread(self) -> queue.SimpleQueue[Run] | None:
        """Only when none is idle, since each may come to hold a database connection."""
        inbox: queue.SimpleQueue[Run] = queue.SimpleQueue()
        try:
            self._spawn("qworker-job", self._serve, inbox)
        except RuntimeError:
            return None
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
        self.coroutines = Coroutines(
            self._executor, self._variables, self._ended, wake, self._break_down
        )
        self._for_main_thread.put(self.coroutines)
        return self.coroutines

    def _spawn(self, name: str, *call: object) -> None:
        threading.Thread(None, self._guarded, name, call, daemon=True).start()

    def _guarded(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            function(*arguments)
        except BaseException as error:
            self._break_down(error)
