"""Stops overdue jobs, and retires a runner that is no longer fit for more."""

import contextlib
import math
import os
import signal
import sys
import threading
from collections.abc import Iterable
from typing import Any

from qworker.engine.board import Board
from qworker.engine.options import WorkOptions
from qworker.engine.protocol import Reason
from qworker.engine.runner.run import Run
from qworker.jobs.control import JobTimeout
from qworker.jobs.running import running

TIMEOUT_SIGNAL = signal.SIGUSR1


class Upkeep:
    """The observer of a real runner's loop."""

    def __init__(self, options: WorkOptions, board: Board) -> None:
        self._options, self._board = options, board

    def time_out(self, run: Run) -> bool:
        """Returns whether the job cannot be stopped, so that the runner has to leave."""
        # The worker's message may be about an earlier run of the same job.
        if not run.is_cancelled and self._board.clock() < run.deadline:
            return False
        run.is_overdue = True
        if run.is_async:
            # A task that has not begun finds `is_overdue` by itself.
            if task := run.task:
                task.get_loop().call_soon_threadsafe(lambda: run.is_exposed and task.cancel())
            return False
        if self._options.concurrency == 1:
            signal.pthread_kill(threading.main_thread().ident or 0, TIMEOUT_SIGNAL)
            return False
        # Nothing can safely be raised in another thread.
        return not run.has_ended

    def before_settling(self, ended: list[Run]) -> str | None:
        reason = None
        for run in ended:
            if run.is_overdue and not self._is_clean_after(run):
                reason = Reason.TIMEOUT
        limit = self._options.memory
        if limit and not reason and any(run.has_begun for run in ended) and _megabytes() > limit:
            reason = Reason.MEMORY
        return reason

    def _is_clean_after(self, run: Run) -> bool:
        others = _others_in_group()
        # Now, before its locks go to someone else. In a shared runner they may be a neighbour's.
        for pid in others if self._options.concurrency == 1 else ():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        # An exception from a signal can leave any library in a broken state.
        return run.is_async and not others


def raise_timeout(runs: Iterable[Run]) -> None:
    """For the handler of TIMEOUT_SIGNAL."""
    for run in runs:
        if run.is_overdue and run.is_exposed and not run.is_async:
            run.is_exposed = False
            raise JobTimeout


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


def _megabytes() -> float:
    # Imported on use, here and below, since most runners never need it.
    import psutil

    return psutil.Process().memory_info().rss / 2**20


def _others_in_group() -> list[int]:
    import psutil

    others = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if pid != os.getpid() and pid and os.getpgid(pid) == os.getpid():
                others.append(pid)
    return others
