"""What a job leaves running as it fails must not go on beside its retry, without its locks."""

import asyncio
import concurrent.futures
import contextlib
import functools
import inspect
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from selectors import PollSelector
from types import SimpleNamespace
from typing import Any

from qworker.engine.guard import RUNNER_VARIABLE, descendants
from qworker.engine.runner.run import Run
from qworker.jobs.running import running
from qworker.util.threads import has_greenlets

# Read before any job can change it.
_OWN_LEASE = os.environ.get(RUNNER_VARIABLE, "")


async def outlast_leftovers(run: Run) -> None:
    """Cancels what a failed coroutine was waiting for, and waits for what cannot be cancelled.

    Its other tasks are left alone: they may belong to a connection pool that later jobs share.
    """
    gathered = [task for task in asyncio.all_tasks() if _is_abandoned_by(task, run)]
    for task in gathered:
        task.cancel()
    await asyncio.gather(*gathered, return_exceptions=True)
    # A job that one signal did not stop may have been waiting for threads of its own.
    while run.threads or run.signals > 1:
        await asyncio.sleep(0.01)
    # A neighbour may use them too, so they are not killed. The worker kills them with the runner.
    while run.is_overdue and run.processes and not run.processes.isdisjoint(subprocesses()):
        await asyncio.sleep(0.25)


def subprocesses() -> list[int]:
    """Those of this runner that live."""
    # Imported on use, since most runners never need it.
    import psutil

    own, found = os.getpid(), []
    strays = set(descendants([_OWN_LEASE]))
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            is_ours = pid not in (0, own) and (pid in strays or os.getpgid(pid) == own)
            if is_ours and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def _is_abandoned_by(task: asyncio.Task[Any], run: Run) -> bool:
    """Whether it is in a `gather` of the job's that nobody waits for any more."""
    # asyncio has no public way to ask who waits for a task.
    return any(
        getattr(callback, "__qualname__", "").startswith("gather.")
        and context.get(running) is run
        and inspect.getclosurevars(callback).nonlocals["outer"].done()
        for callback, context in task._callbacks or ()
    )


def track_subprocesses() -> None:
    """Cancelling a job does not stop its subprocesses, so each is noted."""
    start_process = subprocess.Popen.__init__

    @functools.wraps(start_process)
    def start_noted(process: subprocess.Popen[Any], *args: Any, **keywords: Any) -> None:
        start_process(process, *args, **keywords)
        if isinstance(run := running.get(None), Run) and run.is_async and not run.has_ended:
            run.processes = run.processes or set()
            run.processes.add(process.pid)

    subprocess.Popen.__init__ = start_noted  # type: ignore[method-assign, assignment]


def new_event_loop() -> asyncio.AbstractEventLoop:
    """Cancelling `to_thread` or `run_in_executor` does not stop the call, so it notes each."""
    # gevent's own selector goes on watching while its loop rests, and then spins.
    is_patched = has_greenlets()
    loop = asyncio.SelectorEventLoop(PollSelector()) if is_patched else asyncio.new_event_loop()
    run_in_executor, set_default_executor = loop.run_in_executor, loop.set_default_executor
    spare_pool = _noting(ThreadPoolExecutor(thread_name_prefix="asyncio"))

    def run_noted(executor: Any, func: Any, *args: Any) -> Any:
        noting: Any = executor and SimpleNamespace(submit=lambda *c: _noted(executor.submit(*c)))
        try:
            return run_in_executor(noting, func, *args)
        except RuntimeError as error:
            # A job has shut the default pool down, as a script would at its end.
            if executor or "shutdown" not in str(error):
                raise
            return run_in_executor(spare_pool, func, *args)

    vars(loop).update(
        run_in_executor=run_noted,
        set_default_executor=lambda executor: set_default_executor(_noting(executor)),
    )
    loop.set_default_executor(ThreadPoolExecutor(thread_name_prefix="asyncio"))
    return loop


def _noting(pool: ThreadPoolExecutor) -> ThreadPoolExecutor:
    submit = pool.submit
    vars(pool).setdefault("submit", lambda *call, **keywords: _noted(submit(*call, **keywords)))
    return pool


def _noted(future: concurrent.futures.Future[Any]) -> concurrent.futures.Future[Any]:
    if isinstance(run := running.get(None), Run):
        run.threads = set() if run.threads is None else run.threads
        run.threads.add(future)
        future.add_done_callback(run.threads.discard)
    return future
