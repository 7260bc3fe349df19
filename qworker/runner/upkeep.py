"""Stops overdue jobs, and retires a runner that is no longer fit for more."""

import contextlib
import math
import os
import signal
import sys
import threading
from typing import Any

from qworker.config import WorkOptions
from qworker.context import JobTimeout, running
from qworker.link import Board, Reason
from qworker.runner.loop import Loop
from qworker.runner.run import Run

TIMEOUT_SIGNAL = signal.SIGUSR1


class Upkeep:
    def __init__(self, loop: Loop, options: WorkOptions, board: Board) -> None:
        self._loop, self._options, self._board = loop, options, board

    def time_out(self, run: Run) -> None:
        # The worker's message may be about an earlier run of the same job.
        if not run.is_cancelled and self._board.clock() < run.deadline:
            return
        run.is_overdue = True
        if run.is_async:
            # A task that has not begun finds `is_overdue` by itself.
            if task := run.task:
                task.get_loop().call_soon_threadsafe(lambda: run.is_exposed and task.cancel())
        elif self._options.concurrency == 1:
            signal.pthread_kill(threading.main_thread().ident or 0, TIMEOUT_SIGNAL)
        elif not run.has_ended:
            # Nothing can safely be raised in another thread.
            self._loop.leave(Reason.TIMEOUT)

    def raise_timeout(self, *_: object) -> None:
        """The handler of TIMEOUT_SIGNAL."""
        for run in self._loop.runs.values():
            if run.is_overdue and run.is_exposed and not run.is_async:
                run.is_exposed = False
                raise JobTimeout

    def check(self, ended: list[Run]) -> None:
        for run in ended:
            if run.is_overdue:
                self._clean_up_after(run)
        if self._options.memory and any(run.has_begun for run in ended):
            import psutil

            if psutil.Process().memory_info().rss > self._options.memory * 1024 * 1024:
                self._loop.leave(Reason.MEMORY)

    def _clean_up_after(self, run: Run) -> None:
        others = _others_in_group()
        # Now, before its locks go to someone else. In a shared runner they may be a neighbour's.
        for pid in others if self._options.concurrency == 1 else ():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        # An exception from a signal can leave any library in a broken state.
        if others or not run.is_async:
            self._loop.leave(Reason.TIMEOUT)


class Breakpoint:
    """A `sys.breakpointhook` that clears the job's deadline."""

    def __init__(self, board: Board) -> None:
        self._board, self._start_debugger = board, sys.breakpointhook

    # A property, so that the debugger finds no frame of ours to stop in.
    @property
    def __call__(self) -> Any:
        run = running.get(None)
        if isinstance(run, Run) and not run.has_ended and os.environ.get("PYTHONBREAKPOINT") != "0":
            run.deadline = math.inf
            self._board.set_deadline(run.slot, math.inf)
        return self._start_debugger


def _others_in_group() -> list[int]:
    import psutil

    others = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if pid != os.getpid() and pid and os.getpgid(pid) == os.getpid():
                others.append(pid)
    return others
