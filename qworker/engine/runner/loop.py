"""The runner's one loop: exchange ended runs for new jobs, start those, and wait.

Only this loop's thread talks to Redis about claims. Jobs run in its slots, and come back to it
through `_on_ended`.
"""

import math
import os
import threading
from collections.abc import Callable
from typing import Protocol

from qworker import events
from qworker.app import App
from qworker.engine.board import ENDED, Board
from qworker.engine.options import WorkOptions
from qworker.engine.output import Output
from qworker.engine.protocol import Go, Idle, Leaving, Message, Reason, Unfollowed
from qworker.engine.runner.outcomes import Stopped
from qworker.engine.runner.policy import Policy
from qworker.engine.runner.report import Reporter
from qworker.engine.runner.resolve import resolve, screen
from qworker.engine.runner.run import Run
from qworker.engine.runner.slots import Slots
from qworker.errors import QworkerError
from qworker.store.operations.exchange import Exchange, Exchanged, Terms, Verdict
from qworker.store.operations.payloads import fetch_payloads
from qworker.store.operations.server import tidy_up
from qworker.store.transport.waiter import Waiter

# Seconds until it asks again, while its worker has yet to renew its lease.
_PAUSE_WHEN_LAPSED = 0.1


class LeaseLost(QworkerError):
    """This runner's jobs have gone to others."""


class Observer(Protocol):
    def before_settling(self, ended: list[Run]) -> str | None:
        """Called on the loop's thread. Returns a reason if the runner should leave."""


class Loop:
    """`run` is for one thread. The other public methods may be called from any."""

    def __init__(
        self,
        app: App,
        options: WorkOptions,
        go: Go,
        board: Board,
        output: Output,
        tell: Callable[[Message], None],
        observer: Observer,
    ) -> None:
        self._app, self._options, self._board, self._tell = app, options, board, tell
        self._lease, self._follow = go.lease, list(go.follow)
        self._quota_of = go.worker if options.max_jobs else None
        self._has_terms = bool(options.queue.names or self._quota_of)
        self._observer = observer
        self._events = app.dispatcher.events
        self._policy = Policy(options)
        self._waiter = Waiter(app.store.client, go.lease, options.queue.names or [None])
        self._slots = Slots(options.concurrency, self._policy, self._on_ended, self._waiter.wake)
        self._free = list(range(options.concurrency))
        self._ended: list[Run] = []
        self._settling: list[Run] = []
        self._exchanges = 0  # that Redis has answered
        self._is_idle = self._is_winding_down = self._is_paused = False
        self._is_stop_announced = False
        self._announcing = threading.RLock()
        self.reporter = Reporter(app, output)
        self.runs: dict[str, Run] = {}
        self.stop_reason = ""

    def run(self) -> None:
        self._events.emit(events.WorkerStarted(os.getpid()))
        reply = None
        try:
            while True:
                verdict, pause = self._step(reply)
                reply = None
                if self._ended or verdict is Verdict.MORE or (self._follow and self._may_claim()):
                    continue
                if not self.runs and self._should_leave(verdict):
                    break
                reply = self._wait(pause)
            self._tell(Unfollowed(self._follow))
            if self.stop_reason not in Reason.OUT_OF_WORK:
                self._announce_stop()
            self._events.emit(events.WorkerStopping(os.getpid(), self.stop_reason))
        finally:
            self._slots.close()
            self._waiter.close()

    def stop(self, reason: str) -> None:
        """Takes no more jobs, and asks the running ones to stop."""
        self.stop_reason = self.stop_reason or reason
        # On a thread of its own: a slow listener must not hold up a timeout.
        threading.Thread(target=self._announce_stop, daemon=True).start()
        for run in list(self.runs.values()):
            run.interrupt()
        self._waiter.wake()

    def leave(self, reason: str) -> None:
        """Stops of its own accord."""
        if not self.stop_reason:
            self._tell(Leaving(reason))
            self.stop(reason)

    def wind_down(self) -> None:
        self._is_winding_down = True
        self._waiter.wake()

    def pause(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        self._waiter.wake()

    def _announce_stop(self) -> None:
        # The lock keeps the loop from ending while another thread still runs the listeners.
        with self._announcing:
            if not self._is_stop_announced:
                self._is_stop_announced = True
                event = events.WorkerInterrupted(os.getpid(), self.stop_reason)
                self._events.emit(event)

    def _may_claim(self) -> bool:
        return bool(self._free) and not (self.stop_reason or self._is_paused)

    def _should_leave(self, verdict: Verdict) -> bool:
        is_done = verdict is Verdict.SPENT or (self._is_idle and self._is_winding_down)
        if is_done and not self.stop_reason:
            self.stop_reason = Reason.MAX_JOBS if verdict is Verdict.SPENT else Reason.EMPTY
            self._tell(Leaving(self.stop_reason))
        elif self._is_idle and self._options.stop_when_empty:
            self._tell(Idle())
        return bool(self.stop_reason)

    def _step(self, reply: Exchanged | None) -> tuple[Verdict, float]:
        """Makes one exchange, unless `reply` is its answer already.

        Returns Redis's verdict, and for how many seconds there is nothing to claim.
        """
        # Other threads only append, so this loses none.
        ended = self._ended[:]
        del self._ended[: len(ended)]
        if ended and (reason := self._observer.before_settling(ended)):
            self.leave(reason)
        want = 0 if self.stop_reason or self._is_paused else len(self._free) + len(ended)
        if not (ended or want or self._is_idle):
            return Verdict.OK, math.inf
        if reply:
            want = len(self._free)
        else:
            self._settling = ended
            reply = self._app.store.call(self._exchange(ended, want))
        self._exchanges += 1
        self._board.show_exchanges(self._exchanges)
        verdict = reply.verdict
        is_ok = verdict is Verdict.OK
        if not is_ok and verdict is Verdict.LOST:
            raise LeaseLost("its lease has run out, or Redis has lost recent writes")
        self._after_settling(ended, reply)
        self._is_idle = is_ok and len(reply.claims) < want
        if reply.claims:
            self._start(reply)
        if is_ok:
            return verdict, (reply.next_work - reply.now) / 1000
        if verdict is Verdict.RESTART:
            self.leave(Reason.RESTART)
        return verdict, _PAUSE_WHEN_LAPSED if verdict is Verdict.LAPSED else math.inf

    def _wait(self, pause: float) -> Exchanged | None:
        """Returns the reply to the next exchange, if Redis has made it as work arrived."""
        if not self._is_idle:
            self._waiter.sleep(pause)
            return None
        # With nothing to settle, that exchange is known already.
        is_known = not (self.runs or self._follow or self._is_paused)
        return self._waiter.listen(pause, self._exchange([], len(self._free)) if is_known else None)

    def _exchange(self, ended: list[Run], want: int) -> Exchange:
        terms = self._terms(want) if self._has_terms or self._is_idle else None
        settlements = [run.settlement for run in ended if run.settlement]
        number = self._exchanges + 1
        return Exchange(self._lease, number, want, terms, settlements, self._meanwhile)

    def _terms(self, want: int) -> Terms:
        queues = self._options.queue
        follow, self._follow = self._follow[:want], self._follow[want:]
        waiting = self._is_idle, self._waiter.is_blocked
        return Terms(queues.in_order() or None, follow or None, self._quota_of, *waiting)

    def _meanwhile(self) -> None:
        """Does what needs no reply while Redis works on the exchange, and so costs no time."""
        for run in self._settling:
            self._free.append(run.slot)
            del self.runs[run.id]
        self._settling = []
        self.reporter.count_reported()

    def _after_settling(self, ended: list[Run], reply: Exchanged) -> None:
        for run in ended:
            self._board.vacate(run.slot)
        if self._events.listeners:
            with self._board.listening():
                self.reporter.report(ended, reply.notes)
        elif ended or reply.notes:
            self.reporter.report(ended, reply.notes)
        if reply.is_untidy:
            self._app.store.run(tidy_up())
        if self._quota_of:
            # A worker with --max-jobs stays for the hooks of the jobs that it has failed.
            self._follow += [note.hook for note in reply.notes if note.hook]
            self._follow += [run.id for run in ended if run.is_hook and _will_retry(run)]

    def _start(self, reply: Exchanged) -> None:
        if reply.has_large_payloads:
            self._app.store.run(fetch_payloads(claim.record for claim in reply.claims))
        starting, clock = [], self._board.clock()
        for claim in reply.claims:
            run = self.runs[claim.job_id] = resolve(claim, self._app, self._options)
            run.slot, run.claimed_at = self._free.pop(), reply.now
            outcome = screen(run) or (Stopped(was_started=False) if self.stop_reason else None)
            if outcome:
                run.settlement = self._policy.settlement_for(run, outcome)
                self._on_ended(run)
            else:
                if run.timeout:
                    run.deadline = clock + run.timeout
                self._board.occupy(run.slot, run.id, run.deadline)
                starting.append(run)
        self._slots.start(starting)

    def _on_ended(self, run: Run) -> None:
        if run.has_ended:
            self._board.set_deadline(run.slot, ENDED)
        self._ended.append(run)


def _will_retry(run: Run) -> bool:
    return run.setback is not None and run.setback.action == "retry"
