"""The event loop on which coroutine jobs run. It is created once there is one."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import os
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from qworker.engine.runner.execute import execute
from qworker.engine.runner.policy import Policy
from qworker.engine.runner.run import Run
from qworker.jobs.running import running


class Coroutines:
    """With `wake`, the loop has a thread of its own, and calls that when jobs have ended."""

    def __init__(
        self,
        policy: Policy,
        variables: contextvars.Context,
        ended: Callable[[Run], None],
        wake: Callable[[], None] | None,
    ) -> None:
        self._policy, self._variables, self._ended, self._wake = policy, variables, ended, wake
        self._pid = os.getpid()
        self._is_wake_due = False
        self._loop = asyncio.new_event_loop()
        _track_threads(self._loop)
        self._closed = self._loop.create_future()
        self._thread = threading.Thread(
            target=self._run_until, args=(self._closed,), name="qworker-loop", daemon=True
        )
        if wake:
            self._thread.start()

    def start(self, runs: list[Run]) -> None:
        if self._wake:
            # One hand-off for them all: one each would halve the rate.
            self._loop.call_soon_threadsafe(self._create_tasks, runs)
        else:
            self._run_until(self._create_tasks(runs))

    def close(self) -> None:
        if self._wake:
            self._loop.call_soon_threadsafe(self._closed.set_result, None)
            self._thread.join()
        # It cancels the tasks that jobs left behind, and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop):
            pass

    def _run_until(self, future: asyncio.Future[None]) -> None:
        while not future.done():
            # asyncio lets these escape from any task. The job that awaits it gets them too.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_until_complete(future)

    def _create_tasks(self, runs: list[Run]) -> asyncio.Task[None]:
        for run in runs:
            task = run.task = self._loop.create_task(self._run(run), context=self._variables.copy())
        return task

    async def _run(self, run: Run) -> None:
        await execute(run, self._policy, self._pid)
        if run.exception is not None:
            await _outlast_leftovers(run)
        run.task = None
        self._ended(run)
        # After the other tasks that are ready now, so that they are settled together.
        if self._wake and not self._is_wake_due:
            self._is_wake_due = True
            self._loop.call_soon(self._wake_once, self._wake)

    def _wake_once(self, wake: Callable[[], None]) -> None:
        self._is_wake_due = False
        wake()


async def _outlast_leftovers(run: Run) -> None:
    """What a failed job was waiting for must not go on beside its retry, without its locks.

    Its other tasks are left alone: they may belong to a connection pool that later jobs share.
    """
    gathered = [task for task in asyncio.all_tasks() if _is_gathered_by(task, run)]
    for task in gathered:
        task.cancel()
    await asyncio.gather(*gathered, return_exceptions=True)
    while run.threads:
        await asyncio.sleep(0.01)


def _is_gathered_by(task: asyncio.Task[Any], run: Run) -> bool:
    # asyncio has no public way to ask who waits for a task.
    return any(
        getattr(callback, "__qualname__", "").startswith("gather.") and context.get(running) is run
        for callback, context in task._callbacks or ()
    )


def _track_threads(loop: asyncio.AbstractEventLoop) -> None:
    """Cancelling `to_thread` or `run_in_executor` does not stop the call, so each is noted."""
    run_in_executor = loop.run_in_executor

    class DefaultPool(concurrent.futures.ThreadPoolExecutor):
        def submit(self, *call: Any, **keywords: Any) -> Any:
            return _noted(super().submit(*call, **keywords))

    def run_noted(executor: Any, *call: Any) -> Any:
        noting: Any = executor and SimpleNamespace(submit=lambda *c: _noted(executor.submit(*c)))
        return run_in_executor(noting, *call)

    loop.set_default_executor(DefaultPool(thread_name_prefix="asyncio"))
    loop.run_in_executor = run_noted  # type: ignore[method-assign, assignment]


def _noted(future: concurrent.futures.Future[Any]) -> concurrent.futures.Future[Any]:
    if isinstance(run := running.get(None), Run):
        run.threads = set() if run.threads is None else run.threads
        run.threads.add(future)
        future.add_done_callback(run.threads.discard)
    return future
