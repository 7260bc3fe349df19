"""Stops overdue jobs, and retires a runner that is no longer fit for more."""

import contextlib
import math
import os
import signal
import sys
import traceback
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from qworker.engine.board import Board
from qworker.engine.options import WorkOptions
from qworker.engine.output import Output
from qworker.engine.protocol import Broken, Message, Reason
from qworker.engine.runner.damage import ROUTINE_RUNTIME, Inspector
from qworker.engine.runner.leftovers import subprocesses
from qworker.engine.runner.observer import Observer
from qworker.engine.runner.run import Run
from qworker.errors import ConfigError, QworkerError
from qworker.events import call_quietly
from qworker.jobs.control import JobTimeout
from qworker.jobs.running import running
from qworker.util.threads import MAIN_THREAD, start_app_thread

TIMEOUT_SIGNAL = signal.SIGUSR1


class Upkeep(Observer):
    """The observer of a real runner's loop. Create it before the app is imported."""

    def __init__(
        self, options: WorkOptions, board: Board, output: Output, tell: Callable[[Message], None]
    ) -> None:
        self._options, self._board, self._output, self._tell = options, board, output, tell
        self._most_megabytes = math.inf
        super().__init__()
        self.changes.watch()

    def after_import(self) -> None:
        halfway = _halfway_to(self._options.memory_limit)
        self._most_megabytes = min(self._options.memory or math.inf, halfway)

    def time_out(self, run: Run) -> bool:
        """Returns whether the job cannot be stopped, so that the runner has to leave."""
        # The worker's message may be about an earlier run of the same job, or an earlier deadline.
        if not run.is_cancelled and self._board.clock() < run.deadline:
            return False
        run.is_overdue = True
        for integration in run.app.integrations:
            with contextlib.suppress(RuntimeError):  # The system gives no more threads.
                start_app_thread(call_quietly, integration.on_timeout, run.id)
        if run.is_async:
            if task := run.task:
                task.get_loop().call_soon_threadsafe(lambda: run.is_exposed and task.cancel())
            return False
        if not run.is_shared:
            signal.pthread_kill(MAIN_THREAD, TIMEOUT_SIGNAL)
            return False
        # Nothing can safely be raised in another thread.
        return not run.has_ended

    def before_work(self) -> None:
        self._inspector = Inspector()
        self.changes.protect_variables()

    def allows_next(self, run: Run) -> bool:
        if run.is_overdue or self.changes.has_failed or not self._inspector.is_sound_after(run):
            return False
        return run.runtime <= ROUTINE_RUNTIME or not self._is_over_memory()

    def before_settling(self, ended: list[Run]) -> str | None:
        overdue = [run for run in ended if run.is_overdue]
        if overdue and not _is_clean_after(overdue):
            return Reason.TIMEOUT
        if self._is_over_memory() and any(run.has_begun for run in ended):
            return Reason.MEMORY
        return None

    def while_settling(self, ended: list[Run], others: Collection[Run]) -> str | None:
        damage = self._inspector.inspect(ended, others)
        if self.changes.has_failed:
            damage = "made a change that cannot be undone"
        if damage:
            self._output.warning(f"a job of runner {os.getpid()} has {damage}")
        return Reason.DAMAGE if damage else None

    def _is_over_memory(self) -> bool:
        return self._most_megabytes < math.inf and _megabytes() > self._most_megabytes

    def break_down(self, error: BaseException) -> NoReturn:
        """Jobs on other threads must not outlive the loop that would settle them."""
        try:
            self._tell(Broken(f"gave up: {error!s}"))
            if not isinstance(error, QworkerError):
                self._output.error("".join(traceback.format_exception(error)))
        finally:
            die()


def die() -> NoReturn:
    os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _is_clean_after(overdue: list[Run]) -> bool:
    """For them all at once, since finding the subprocesses looks at every process there is."""
    others = subprocesses()
    # Now, before its locks go to someone else. In a shared runner they may be a neighbour's.
    for pid in () if overdue[0].is_shared else others:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    # An exception from a signal can leave any library in a broken state.
    return not others and all(run.is_async and not run.signals for run in overdue)


def raise_timeout(runs: Collection[Run]) -> None:
    """For the handler of TIMEOUT_SIGNAL, which runs in the middle of the main thread's work."""
    present = running.get(None)
    for run in runs:
        if run.is_overdue and run.is_exposed:
            if run.is_async and run is present:
                raise JobTimeout
            if not (run.is_async or run.is_shared):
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
            self._board.set_deadline(run.row, math.inf)
        return self._start_debugger


def _halfway_to(limit: int | None) -> float:
    """Leaves each job half the room under --memory-limit, whatever earlier ones have leaked."""
    if not limit:
        return math.inf
    if (taken := _megabytes()) >= limit:
        raise ConfigError(
            f"the app takes {taken:.0f} MB before any job runs; raise --memory-limit above {limit}"
        )
    return (taken + limit) / 2


def _megabytes() -> float:
    # Imported on use, since most runners never need it.
    import psutil

    return psutil.Process().memory_info().rss / 2**20
