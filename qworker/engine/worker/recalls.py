"""Takes back the jobs that runners have claimed ahead, when those would otherwise have to wait.

The runner may be stuck in C code, so a recall needs nothing of it. The worker raises a number on
the board, after which no job that the runner holds can begin. Then it reads which jobs had begun,
and has Redis put all others back, unspent. Successes that were waiting too are settled with that.
"""

import math
import time
from collections.abc import Callable

from qworker.engine.worker.heartbeat import Heartbeat
from qworker.engine.worker.pool import Pool
from qworker.engine.worker.processes import RunnerProcess
from qworker.store.operations.leases import Pulse
from qworker.store.operations.recall import Recall

# Seconds. A runner marks a job as begun and then reads the number, and Python has no memory
# fence to order the two. But by now the mark of a job that missed the number is sure to be seen.
_MARGIN = 0.001


class Recalls:
    def __init__(self, pool: Pool, heartbeat: Heartbeat, on_recall: Callable[[], None]) -> None:
        self._pool, self._heartbeat, self._on_recall = pool, heartbeat, on_recall
        self._pauses = ""
        self._cancels: set[str] = set()
        self._is_urgent = False

    def on_pulse(self, pulse: Pulse) -> None:
        """Any runner may have a cancelled or paused job on its way to it."""
        self._is_urgent |= pulse.pauses != self._pauses or not self._cancels >= set(pulse.cancels)
        self._pauses, self._cancels = pulse.pauses, set(pulse.cancels)

    def tend(self, is_paused: bool) -> float:
        """Returns the seconds until another may be due."""
        is_urgent, self._is_urgent = self._is_urgent or is_paused, False
        waits = {r: r.board.time_to_recall() for r in self._pool.runners if not r.is_dead}
        due = [
            runner
            for runner, wait in waits.items()
            if wait <= 0 or (wait < math.inf and (is_urgent or runner.is_retiring))
        ]
        if due:
            self._recall(due)
            self._on_recall()
        return min((wait for wait in waits.values() if wait > 0), default=math.inf)

    def _recall(self, runners: list[RunnerProcess]) -> None:
        # Before the margin too, so that the settlements of these are seen whole.
        ended = [runner.board.read().ended for runner in runners]
        numbers = [runner.board.begin_recall() for runner in runners]
        time.sleep(_MARGIN)
        for runner, number, jobs in zip(runners, numbers, ended, strict=True):
            reading, on_board = runner.board.read(), runner.read_settlements()
            settlements = [each for each in on_board if each.job_id in jobs]
            # Also the successes of an earlier recall, which Redis may not have applied.
            kept = [*reading.begun, *reading.ended, *(each.job_id for each in on_board)]
            recall = Recall(runner.lease, number, runner.board.exchanges, kept, settlements)
            runner.board.overlook(reading, [each.job_id for each in recall.successes])
            self._heartbeat.recall(recall)
