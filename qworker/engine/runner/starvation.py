"""Keeps a job that holds up its runner from costing its neighbours anything.

A coroutine that does not await blocks the event loop, and C code that keeps the GIL blocks every
thread. The time that others lose to either does not count towards their timeouts.
"""

import signal
import threading

from qworker.engine.board import Board
from qworker.engine.protocol import Reason
from qworker.engine.runner.coroutines import Coroutines
from qworker.engine.runner.loop import Loop
from qworker.engine.runner.run import Run
from qworker.engine.runner.upkeep import TIMEOUT_SIGNAL

# All in seconds. How often to call `look`:
INTERVAL = 0.1
# How long a claimed coroutine may wait for the event loop, before it goes back to its queue:
_LONGEST_WAIT = 0.5
# A look that is this late shows that no thread could run:
_LONGEST_GAP = 0.5
# How long the neighbours of an overdue job wait for it to let go of the loop:
_LONGEST_BLOCK = 10


class Starvation:
    def __init__(self, loop: Loop, board: Board) -> None:
        self._loop, self._board = loop, board
        self._last_look = board.clock()
        self._is_probe_out = False
        self._blocked_in_vain = 0.0  # by a job that is overdue, or by none that still runs

    def look(self) -> bool:
        """Returns whether the runner has to die, since an overdue job blocks all that it holds."""
        now = self._board.clock()
        elapsed = now - self._last_look
        if elapsed < INTERVAL:
            return False
        self._last_look = now
        coroutines, blocker = self._loop.slots.coroutines, None
        runs = [run for run in list(self._loop.runs.values()) if run.began and not run.has_ended]
        if coroutines and self._is_blocked(coroutines):
            blocker = coroutines.present_run()
        if blocker:
            self._extend([run for run in runs if run.is_async and run is not blocker], elapsed)
        if elapsed > _LONGEST_GAP:
            # The culprit may be among them, so each is excused only once.
            starved = [run for run in runs if run.is_shared and not run.was_excused]
            starved = [run for run in starved if not (blocker and run.is_async)]
            self._extend(starved, elapsed)
            for run in starved:
                run.was_excused = True
        return self._deal_with(blocker, runs, elapsed)

    def _is_blocked(self, coroutines: Coroutines) -> bool:
        """Sends the event loop a probe, and says whether the last one is still unanswered."""
        self._loop.hand_back(coroutines.withdraw(_LONGEST_WAIT))
        if self._is_probe_out:
            self._loop.set_blocked(True)
            if not self._is_probe_out:  # It was answered just now.
                self._loop.set_blocked(False)
            return True
        if self._loop.runs:
            self._is_probe_out = True
            coroutines.call_soon(self._on_answer)
        return False

    def _on_answer(self) -> None:
        self._is_probe_out = False
        self._loop.set_blocked(False)

    def _extend(self, runs: list[Run], seconds: float) -> None:
        for run in runs:
            if not run.is_overdue:
                run.deadline += seconds
                self._board.set_deadline(run.slot, run.deadline)

    def _deal_with(self, blocker: Run | None, runs: list[Run], elapsed: float) -> bool:
        is_in_vain = blocker.is_overdue if blocker else self._loop.is_blocked and not runs
        self._blocked_in_vain = self._blocked_in_vain + elapsed if is_in_vain else 0
        if blocker and blocker.is_overdue and not blocker.is_blocking:
            # Its cancellation waits for an await that may never come.
            blocker.is_blocking = True
            signal.pthread_kill(threading.main_thread().ident or 0, TIMEOUT_SIGNAL)
        if self._blocked_in_vain < _LONGEST_BLOCK:
            return False
        self._loop.leave(Reason.BLOCKED)
        return bool(blocker) and all(run.is_async or run.is_overdue for run in runs)
