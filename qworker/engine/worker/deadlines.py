"""Holds a runner to its limits. A job that is overdue or cancelled is first asked to stop, and then
killed with its runner. So is a runner that takes too much memory, or has stopped moving."""

import contextlib
import math
import time
from collections.abc import Collection

import psutil

from qworker.engine.board import Reading
from qworker.engine.protocol import KILLED_FOR_TIMEOUT, Cancel, Overdue
from qworker.engine.worker.processes import RunnerProcess

# Seconds that a job gets to obey a cancel, and then to obey its timeout.
CANCEL_GRACE = 5.0
TIMEOUT_GRACE = 2.0
# Seconds that a runner gets to exit.
EXIT_GRACE = 10.0
# Seconds that listeners, or anything else, may keep a runner from beginning or settling its jobs.
STALL_GRACE = 30.0


class Enforcer:
    def __init__(self, runner: RunnerProcess, memory_limit: int | None) -> None:
        self._runner, self._memory_limit = runner, memory_limit
        self._cancelled: dict[str, float] = {}
        self._warned: dict[tuple[str, float], float] = {}
        self._empty_since = math.inf
        # For how long each job has waited to begin or to be settled, by its id and its claim.
        self._waits: dict[tuple[str, int, bool], float] = {}
        self.stalled_for = 0.0
        self._last_pulse = 0.0  # on the board's clock
        self.needs_beat = False

    def note_time_with_redis(self, seconds: float) -> None:
        """Waiting counts as a stall only while Redis answers the worker."""
        reading, self._last_pulse = self._runner.board.read(), self._runner.board.clock()
        waiting = [(*job, False) for job in reading.claimed.items()]
        waiting += [(*job, True) for job in reading.ended.items()]
        self._waits = {job: self._waits.get(job, -seconds) + seconds for job in waiting}
        self.stalled_for = max(self._waits.values(), default=0)

    def check(self, cancels: Collection[str]) -> bool:
        """Returns whether a job is stuck in a runner that cannot be killed yet."""
        runner, self.needs_beat = self._runner, False
        reading, now = runner.board.read(), runner.board.clock()
        is_leaving = runner.is_retiring and not reading.jobs
        self._empty_since = min(self._empty_since, now) if is_leaving else math.inf
        if now >= self._empty_since + EXIT_GRACE:
            reason = f"was killed because it had not exited in {EXIT_GRACE:g} s"
            runner.kill_unless_changed(reading, reason)
        if time.monotonic() >= runner.lease_end:
            return False  # It is suspended.
        if 0 < runner.board.listening_since < now - STALL_GRACE:
            runner.kill(f"was killed because a listener had not returned in {STALL_GRACE:g} s")
        elif self.stalled_for > STALL_GRACE and not reading.begun:
            reason = (
                f"was killed because it had neither begun nor settled its jobs in {STALL_GRACE:g} s"
            )
            runner.kill_unless_changed(reading, reason)
        if self._memory_limit and reading.begun:
            self._check_memory(self._memory_limit)
        return self._check_deadlines(reading, now, cancels)

    def _check_memory(self, limit: int) -> None:
        with contextlib.suppress(psutil.Error):
            taken = psutil.Process(self._runner.pid).memory_info().rss / 2**20
            if taken > limit:
                self._runner.is_over_memory = True
                self._runner.kill(
                    f"was killed at {taken:,.0f} MB, over --memory-limit ({limit:,} MB)"
                )

    def _check_deadlines(self, reading: Reading, now: float, cancels: Collection[str]) -> bool:
        runner, begun = self._runner, reading.begun
        self._cancelled = {job: at for job, at in self._cancelled.items() if job in begun}
        self._warned = {run: at for run, at in self._warned.items() if run in begun.items()}
        for job, due in begun.items():
            if job in cancels and job not in self._cancelled:
                self._cancelled[job] = now
                runner.send(Cancel(job))
            limit = min(due, self._cancelled.get(job, math.inf) + CANCEL_GRACE)
            if self._last_pulse < limit <= now:
                self.needs_beat = True
            elif limit <= now and (job, due) not in self._warned:
                self._warned[job, due] = now
                runner.send(Overdue(job))

        stuck = [at for at in self._warned.values() if now >= at + TIMEOUT_GRACE]
        if stuck and len(stuck) == len(begun):
            runner.kill_unless_changed(reading, KILLED_FOR_TIMEOUT)
            return False
        return bool(stuck)
