"""Stops jobs that are overdue or cancelled: first by asking, then by killing their runner."""

import math
import time
from collections.abc import Collection

from qworker.engine.board import ENDED
from qworker.engine.protocol import Cancel, Overdue
from qworker.engine.worker.processes import RunnerProcess

# Seconds that a job gets to obey a cancel, and then to obey its timeout.
CANCEL_GRACE = 5.0
TIMEOUT_GRACE = 2.0
# Seconds that a runner gets to settle its ended jobs, or to exit.
EXIT_GRACE = 10.0
# Seconds that listeners may keep a runner from starting the jobs that it has claimed.
LISTENER_GRACE = 30.0


class Enforcer:
    def __init__(self, runner: RunnerProcess) -> None:
        self._runner = runner
        self._cancelled: dict[str, float] = {}
        self._warned: dict[tuple[str, float], float] = {}
        self._empty_since = math.inf

    def overdue(self) -> list[str]:
        """The jobs that are past their own deadline."""
        board = self._runner.board
        return [job for job, due in board.deadlines().items() if ENDED < due <= board.clock()]

    def check(self, cancels: Collection[str]) -> bool:
        """Returns whether a job is stuck in a runner that cannot be killed yet."""
        runner = self._runner
        deadlines, now = runner.board.deadlines(), runner.board.clock()
        self._empty_since = (
            math.inf if deadlines or not runner.is_retiring else min(self._empty_since, now)
        )
        if now >= self._empty_since + EXIT_GRACE:
            runner.kill_unless_changed(
                deadlines, f"was killed because it had not exited in {EXIT_GRACE:g} s"
            )
        if time.monotonic() >= runner.lease_end:
            return False  # It is suspended.
        if 0 < runner.board.listening_since < now - LISTENER_GRACE:
            runner.kill(f"was killed because a listener had not returned in {LISTENER_GRACE:g} s")

        running = {job: due for job, due in deadlines.items() if due != ENDED}
        self._cancelled = {job: at for job, at in self._cancelled.items() if job in running}
        self._warned = {run: at for run, at in self._warned.items() if run in running.items()}
        for job, due in running.items():
            if job in cancels and job not in self._cancelled:
                self._cancelled[job] = now
                runner.send(Cancel(job))
            limit = min(due, self._cancelled.get(job, math.inf) + CANCEL_GRACE)
            if limit <= now and (job, due) not in self._warned:
                self._warned[job, due] = now
                runner.send(Overdue(job))

        stuck = [at for at in self._warned.values() if now >= at + TIMEOUT_GRACE]
        if stuck and len(stuck) == len(running):
            is_settled = len(running) == len(deadlines)
            if is_settled or now >= max(stuck) + TIMEOUT_GRACE + EXIT_GRACE:
                runner.kill_unless_changed(deadlines, "was killed to stop an overdue job")
                return False
        return bool(stuck)
