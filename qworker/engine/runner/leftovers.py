"""What a job leaves running as it fails must not go on beside its retry, without its locks."""

import asyncio
import concurrent.futures
import contextlib
import os
import time
from types import SimpleNamespace
from typing import Any

from qworker.engine.guard import RUNNER_VARIABLE, descendants
from qworker.engine.runner.run import Run
from qworker.jobs.running import running

# Read before any job can change it.
_OWN_LEASE = os.environ.get(RUNNER_VARIABLE, "")


async def outlast_leftovers(run: Run) -> None:
    """Cancels what a failed coroutine was waiting for, and waits for what cannot be cancelled.

    Its other tasks are left alone: they may belong to a connection pool that later jobs share.
    """
    gathered = [task for task in asyncio.all_tasks() if _is_gathered_by(task, run)]
    for task in gathered:
        task.cancel()
    await asyncio.gather(*gathered, return_exceptions=True)
    # A job that one signal did not stop may have been waiting for threads of its own.
    while run.threads or run.signals > 1:
        await asyncio.sleep(0.01)
    # They may be a neighbour's, so they are not killed. The worker kills them with the runner.
    while run.is_overdue and run.is_shared and subprocesses(since=run.began):
        await asyncio.sleep(0.25)


def subprocesses(since: float | None = None) -> list[int]:
    """Those of this runner that live, and if given, were started since then by `perf_counter`."""
    # Imported on use, since most runners never need it.
    import psutil

    own, found = os.getpid(), []
    strays = set(descendants([_OWN_LEASE]))
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid in (0, own) or not (pid in strays or os.getpgid(pid) == own):
                continue
            process = psutil.Process(pid)
            # Less two seconds, because Linux gives its time of boot only to the second.
            earliest = 0 if since is None else time.time() - (time.perf_counter() - since) - 2
            if process.status() != psutil.STATUS_ZOMBIE and process.create_time() >= earliest:
                found.append(pid)
    return found


def _is_gathered_by(task: asyncio.Task[Any], run: Run) -> bool:
    # asyncio has no public way to ask who waits for a task.
    return any(
        getattr(callback, "__qualname__", "").startswith("gather.") and context.get(running) is run
        for callback, context in task._callbacks or ()
    )


def track_threads(loop: asyncio.AbstractEventLoop) -> None:
    """Cancelling `to_thread` or `run_in_executor` does not stop the call, so each is noted."""
    run_in_executor = loop.run_in_executor

    class DefaultPool(concurrent.futures.ThreadPoolExecutor):
        def submit(self, *call: Any, **keywords: Any) -> Any:
            return _noted(super().submit(*call, **keywords))

    spare_pool = DefaultPool(thread_name_prefix="asyncio")

    def run_noted(executor: Any, *call: Any) -> Any:
        noting: Any = executor and SimpleNamespace(submit=lambda *c: _noted(executor.submit(*c)))
        try:
            return run_in_executor(noting, *call)
        except RuntimeError as error:
            # A job has shut the default pool down, as a script would at its end.
            if executor or "shutdown" not in str(error):
                raise
            return run_in_executor(spare_pool, *call)

    loop.set_default_executor(DefaultPool(thread_name_prefix="asyncio"))
    loop.run_in_executor = run_noted  # type: ignore[method-assign, assignment]


def _noted(future: concurrent.futures.Future[Any]) -> concurrent.futures.Future[Any]:
    if isinstance(run := running.get(None), Run):
        run.threads = set() if run.threads is None else run.threads
        run.threads.add(future)
        future.add_done_callback(run.threads.discard)
    return future
