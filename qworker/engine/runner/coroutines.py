"""The event loop on which coroutine jobs run. It is created once there is one.

It runs on the main thread, since only there can a signal stop a job that blocks it.
"""

import asyncio
import contextlib
import contextvars
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from qworker.engine.runner.execute import Executor
from qworker.engine.runner.leftovers import outlast_leftovers, track_subprocesses, track_threads
from qworker.engine.runner.run import Run
from qworker.jobs.running import running

# Taken before the app is imported, which may wrap it.
_RUNNING_A_CALLBACK = asyncio.Handle._run.__code__


class Coroutines:
    """With `wake`, other threads start the jobs while `serve` runs them, and calls that when some
    have ended. Without it, `start` runs until its slot is free again.

    `next_after` gets each run as it ends, and returns the one that takes over its slot, if any."""

    def __init__(
        self,
        executor: Executor,
        variables: contextvars.Context,
        next_after: Callable[[Run], Run | None],
        wake: Callable[[], None] | None,
        break_down: Callable[[BaseException], NoReturn],
    ) -> None:
        self._next_after, self._break_down = next_after, break_down
        self._executor, self._variables, self._wake = executor, variables, wake
        self._is_wake_due = False
        self._loop = asyncio.new_event_loop()
        track_threads(self._loop)
        if wake:
            track_subprocesses()
        self._finished = self._loop.create_future()
        # Whichever thread takes a run out of here has it: to begin it, or to hand it back.
        self._unbegun: dict[Run, float] = {}

    def start(self, runs: list[Run]) -> None:
        self._unbegun.update(dict.fromkeys(runs, time.monotonic()))
        if self._wake:
            # One hand-off for them all: one each would halve the rate.
            self._loop.call_soon_threadsafe(self._create_tasks, runs)
        else:
            self._finished = self._loop.create_future()
            self._create_tasks(runs)
            self.serve()

    def serve(self) -> None:
        self._run_until(self._finished)

    def finish(self) -> None:
        """Ends `serve`."""
        self.call_soon(lambda: self._finished.set_result(None))

    def close(self) -> None:
        # It cancels the tasks that jobs left behind, and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop):
            pass

    def call_soon(self, callback: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # It has been closed.
            self._loop.call_soon_threadsafe(callback)

    def withdraw(self, patience: float) -> list[Run]:
        """The runs that have not begun in that many seconds. Now they never will."""
        latest = time.monotonic() - patience
        late = [run for run, since in self._unbegun.copy().items() if since < latest]
        return [run for run in late if self._unbegun.pop(run, None)]

    def present_run(self, runs: list[Run]) -> Run | None:
        """For other threads: the job whose code, or whose task, the loop is in at this moment."""
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
        # Under uvloop or in a greenlet the frames show nothing, and only a job's own task is known.
        task = asyncio.current_task(self._loop)
        run = next((each for each in runs if task and each.task is task), None)
        # asyncio has no public way to ask for the context of a callback.
        while frame:
            if frame.f_code is _RUNNING_A_CALLBACK:
                run = frame.f_locals["self"]._context.get(running)
            frame = frame.f_back
        return run if isinstance(run, Run) and run.is_async and not run.has_ended else None

    def _run_until(self, future: asyncio.Future[None]) -> None:
        while not future.done():
            try:
                self._loop.run_until_complete(future)
            # asyncio lets these escape from any task. The job that awaits it gets them too.
            except (SystemExit, KeyboardInterrupt, asyncio.CancelledError):
                continue
            except RuntimeError:
                # Unless a job has merely stopped the loop.
                if self._loop.is_closed() or asyncio._get_running_loop():
                    raise

    def _create_tasks(self, runs: list[Run]) -> None:
        for run in runs:
            task = run.task = self._loop.create_task(self._run(run), context=self._variables.copy())
        if not self._wake:
            self._latest = task
            task.add_done_callback(self._finish_after_latest)

    def _finish_after_latest(self, task: asyncio.Task[None]) -> None:
        if task is self._latest:
            self._finished.set_result(None)

    async def _run(self, run: Run) -> None:
        if not self._unbegun.pop(run, None):
            return
        try:
            await self._executor.execute(run)
            if run.exception is not None:
                self._executor.linger(run)
                # Another job may cancel every task that it finds.
                with contextlib.suppress(asyncio.CancelledError):
                    await outlast_leftovers(run)
            run.task = None
            if following := self._next_after(run):
                self._unbegun[following] = time.monotonic()
                self._create_tasks([following])
        except Exception as error:
            self._break_down(error)
        # After the other tasks that are ready now, so that they are settled together.
        if self._wake and not self._is_wake_due:
            self._is_wake_due = True
            self._loop.call_soon(self._wake_once, self._wake)

    def _wake_once(self, wake: Callable[[], None]) -> None:
        self._is_wake_due = False
        wake()
