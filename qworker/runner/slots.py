"""Where jobs run: on the loop's own thread if there is one slot, else on other threads."""

import contextvars
import queue
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from qworker.runner.execute import execute
from qworker.runner.policy import Policy
from qworker.runner.run import Run

if TYPE_CHECKING:
    import asyncio


class Slots:
    def __init__(
        self, size: int, policy: Policy, ended: Callable[[Run], None], wake: Callable[[], None]
    ) -> None:
        self._size, self._policy, self._ended, self._wake = size, policy, ended, wake
        # Each job gets a copy, so none sees the variables of the one before.
        self._variables = contextvars.copy_context()
        self._functions: queue.SimpleQueue[Run] = queue.SimpleQueue()
        self._threads = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_thread: threading.Thread | None = None
        self._is_wake_due = False

    def start(self, runs: list[Run]) -> None:
        if self._size == 1:
            for run in runs:
                if run.is_async:
                    self._event_loop().run_until_complete(self._create_task(run))
                else:
                    self._call(run)
            return
        if coroutines := [run for run in runs if run.is_async]:
            # One hand-off for them all: one each would halve the rate.
            self._event_loop().call_soon_threadsafe(self._create_tasks, coroutines)
        for run in runs:
            if not run.is_async:
                self._functions.put(run)
                if self._threads < self._size:
                    self._threads += 1
                    threading.Thread(target=self._serve, name="qworker-job", daemon=True).start()

    def close(self) -> None:
        if not self._loop:
            return
        import asyncio

        if self._loop_thread:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop_thread.join()
        # It cancels the tasks that jobs left behind, and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop):  # type: ignore[arg-type, return-value]
            self._loop = None

    def _call(self, run: Run) -> None:
        # With a default, `next` spares the cost of raising StopIteration.
        self._variables.copy().run(next, execute(run, self._policy).__await__(), None)
        self._ended(run)

    def _serve(self) -> None:
        while True:
            self._call(self._functions.get())
            self._wake()

    def _event_loop(self) -> "asyncio.AbstractEventLoop":
        if not self._loop:
            import asyncio

            self._loop = asyncio.new_event_loop()
            if self._size > 1:
                self._loop_thread = threading.Thread(
                    target=self._loop.run_forever, name="qworker-loop", daemon=True
                )
                self._loop_thread.start()
        return self._loop

    def _create_tasks(self, runs: list[Run]) -> None:
        for run in runs:
            self._create_task(run)

    def _create_task(self, run: Run) -> "asyncio.Task[None]":
        assert self._loop
        run.task = self._loop.create_task(self._await(run), context=self._variables.copy())
        return run.task

    async def _await(self, run: Run) -> None:
        await execute(run, self._policy)
        run.task = None
        self._ended(run)
        # After the other tasks that are ready now, so that they are settled together.
        if self._loop and self._loop_thread and not self._is_wake_due:
            self._is_wake_due = True
            self._loop.call_soon(self._wake_once)

    def _wake_once(self) -> None:
        self._is_wake_due = False
        self._wake()


def cancel_coroutine(run: Run) -> None:
    """From any thread. A task that has not begun finds `is_overdue` by itself."""
    if task := run.task:
        task.get_loop().call_soon_threadsafe(lambda: run.is_exposed and task.cancel())
