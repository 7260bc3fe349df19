"""The runner's one loop: exchange ended runs for new jobs, start those, and wait.

Only this loop's thread talks to Redis about claims. Jobs run in its slots, and come back to it
through `_on_ended`.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable

from qworker import events
from qworker.app import App
from qworker.engine.board import Board
from qworker.engine.options import WorkOptions
from qworker.engine.output import Output
from qworker.engine.protocol import Go, Idle, Leaving, Message, Reason, Suspects
from qworker.engine.runner.assignment import Assignment
from qworker.engine.runner.execute import Executor
from qworker.engine.runner.observer import Observer
from qworker.engine.runner.outcomes import Outcome, Stopped
from qworker.engine.runner.policy import Policy
from qworker.engine.runner.report import Reporter
from qworker.engine.runner.resolve import resolve, screen
from qworker.engine.runner.run import Run
from qworker.engine.runner.slots import Slots
from qworker.errors import QworkerError
from qworker.store.operations.exchange import (
    MOST_SETTLED,
    SMALL_SETTLEMENT,
    Exchange,
    Exchanged,
    Verdict,
    share_to_settle,
)
from qworker.store.operations.payloads import fetch_payloads
from qworker.store.operations.server import Tidy, tidy_up
from qworker.store.transport.waiter import Waiter

# Seconds until it asks again, while its worker has yet to renew its lease.
_PAUSE_WHEN_LAPSED = 0.1


class LeaseLost(QworkerError):
    """This runner's jobs have gone to others."""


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
        self._lease, self._assignment = go.lease, Assignment(options, go)
        self._observer = observer
        self._events = app.dispatcher.events
        self._policy = Policy(options)
        self._waiter = Waiter(app.store.client, go.lease, options.queue.names or [None])
        executor, wake = Executor(self._policy, board, observer.changes), self._waiter.wake
        self.slots = Slots(options.concurrency, executor, self._on_ended, wake, observer.break_down)
        self._free = list(range(options.concurrency))
        self._ended: list[Run] = []
        self._large: set[Run] = set()  # those of them that may not all fit one exchange
        self._settling: list[Run] = []
        self._exchanges = 0  # that Redis has answered
        self._is_idle = self._is_winding_down = self._is_paused = False
        self._is_stop_announced = self._is_untidy = False
        self._announcing = threading.RLock()
        self.reporter = Reporter(app, output)
        self.runs: dict[str, Run] = {}
        self.stop_reason = ""
        self.is_blocked = False  # its event loop does not answer, so it claims no more

    def run(self) -> None:
        self._events.emit(events.WorkerStarted(os.getpid()))
        self._observer.before_work()
        try:
            self.slots.host(self._work)
            if self.stop_reason not in (*Reason.OUT_OF_WORK, Reason.SOLO_DONE):
                self._announce_stop()
            self._events.emit(events.WorkerStopping(os.getpid(), self.stop_reason))
        finally:
            self.slots.close()
            self._waiter.close()

    def stop(self, reason: str) -> None:
        """Takes no more jobs, and asks the running ones to stop."""
        self.stop_reason = self.stop_reason or reason
        # On a thread of its own: a slow listener must not hold up a timeout.
        with contextlib.suppress(RuntimeError):  # Without one, `run` announces it at the end.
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

    def set_blocked(self, is_blocked: bool) -> None:
        # With one slot, the event loop runs only while its job does.
        if is_blocked != self.is_blocked and self._options.concurrency > 1:
            self.is_blocked = is_blocked
            self._waiter.wake()

    def hand_back(self, runs: list[Run]) -> None:
        """For claimed jobs that will not begin here. They spend no try."""
        # From the last, since each goes to the front of its queue.
        for run in reversed(runs):
            self._hold_back(run, Stopped(was_started=False))
            self._waiter.wake()

    def _work(self) -> None:
        reply, store, assignment = None, self._app.store, self._assignment
        while True:
            verdict, pause = self._step(reply)
            reply = None
            if self._ended or verdict is Verdict.MORE:
                continue
            if assignment.named and self._free and self._may_claim():
                continue
            # Only while no job waits for it. Otherwise the workers' own chores do this.
            if self._is_untidy and self._is_idle:
                self._is_untidy = store.call(Tidy()).has_more
                continue
            if not self.runs and self._should_leave(verdict):
                break
            reply = self._wait(pause)
        if self._is_untidy and self.stop_reason in Reason.OUT_OF_WORK:
            store.run(tidy_up())
        self._tell(assignment.what_is_left(self.stop_reason))

    def _announce_stop(self) -> None:
        # The lock keeps the loop from ending while another thread still runs the listeners.
        with self._announcing:
            if not self._is_stop_announced:
                self._is_stop_announced = True
                event = events.WorkerInterrupted(os.getpid(), self.stop_reason)
                self._events.emit(event)

    def _may_claim(self) -> bool:
        is_done = self._assignment.is_solo and not self._assignment.named
        return not (self.stop_reason or self._is_paused or self.is_blocked or is_done)

    def _should_leave(self, verdict: Verdict) -> bool:
        if self.stop_reason:
            return True
        if verdict is Verdict.SPENT:
            self.stop_reason = Reason.MAX_JOBS
        elif self._assignment.is_solo:
            # Never back to "": another thread may just have asked for a stop.
            if not self._assignment.named:
                self.stop_reason = Reason.SOLO_DONE
        elif self._is_idle and self._is_winding_down:
            self.stop_reason = Reason.EMPTY
        elif self._is_idle and self._options.stop_when_empty:
            self._tell(Idle())
        if self.stop_reason:
            self._tell(Leaving(self.stop_reason))
        return bool(self.stop_reason)

    def _step(self, reply: Exchanged | None) -> tuple[Verdict, float]:
        """Makes one exchange, unless `reply` is its answer already.

        Returns Redis's verdict, and for how many seconds there is nothing to claim.
        """
        # Other threads only append, so this loses none.
        ended = self._ended[:]
        if self._large or len(ended) > MOST_SETTLED:
            del ended[share_to_settle(run.settlement for run in ended) :]
            self._large.difference_update(ended)
        del self._ended[: len(ended)]
        if ended and (reason := self._observer.before_settling(ended)):
            self.leave(reason)
        want = len(self._free) + len(ended) if self._may_claim() else 0
        if not (ended or want or self._is_idle):
            return Verdict.OK, math.inf
        if reply:
            want = len(self._free)
        else:
            self._settling = ended
            reply = self._app.store.call(self._exchange(ended, want))
        verdict = reply.verdict
        is_ok = verdict is Verdict.OK
        if not is_ok and verdict is Verdict.LOST:
            raise LeaseLost("its lease has run out, or Redis has lost recent writes")
        claimed = self._show_on_board(ended, reply)
        self._after_settling(ended, reply)
        self._is_idle = is_ok and len(claimed) < want
        if claimed:
            self._start(claimed, reply)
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
        is_known = not (self.runs or self._assignment.named or self._is_paused or self.is_blocked)
        return self._waiter.listen(pause, self._exchange([], len(self._free)) if is_known else None)

    def _exchange(self, ended: list[Run], want: int) -> Exchange:
        terms = None
        if self._assignment.needs_terms or self._is_idle:
            terms = self._assignment.terms(want, self._is_idle, self._waiter.is_blocked)
        settlements = [run.settlement for run in ended if run.settlement]
        number = self._exchanges + 1
        return Exchange(self._lease, number, want, terms, settlements, self._meanwhile)

    def _meanwhile(self) -> None:
        """Does what needs no reply while Redis works on the exchange, and so costs no time."""
        settling, self._settling = self._settling, []
        for run in settling:
            self._free.append(run.slot)
            del self.runs[run.id]
        if settling and (reason := self._observer.while_settling(settling, self.runs.values())):
            self.leave(reason)
        self.reporter.count_reported()

    def _show_on_board(self, ended: list[Run], reply: Exchanged) -> list[Run]:
        """Returns the new runs."""
        board, claimed = self._board, []
        # Before the count: while that is behind, the worker knows that these may be settled.
        for run in ended:
            board.vacate(run.slot)
        self._exchanges += 1
        board.show_exchanges(self._exchanges)
        for claim in reply.claims:
            run = self.runs[claim.job_id] = resolve(claim, self._app, self._options)
            run.slot, run.claimed_at = self._free.pop(), reply.now
            board.claim(run.slot, run.id, self._exchanges)
            claimed.append(run)
        return claimed

    def _after_settling(self, ended: list[Run], reply: Exchanged) -> None:
        if self._events.listeners:
            with self._board.listening():
                self.reporter.report(ended, reply.notes)
        elif ended or reply.notes:
            self.reporter.report(ended, reply.notes)
        if reply.is_untidy:
            self._is_untidy = True
        if reply.suspects:
            self._tell(Suspects(list(reply.suspects)))
        if self._assignment.follows_hooks:
            self._assignment.follow_hooks(ended, reply.notes)

    def _start(self, claimed: list[Run], reply: Exchanged) -> None:
        if reply.has_large_payloads:
            self._app.store.run(fetch_payloads(run.record for run in claimed))
        starting = []
        for run in claimed:
            outcome = screen(run) or (Stopped(was_started=False) if self.stop_reason else None)
            if outcome:
                self._hold_back(run, outcome)
            else:
                starting.append(run)
        if unstarted := self.slots.start(starting):
            self.leave(Reason.NO_THREAD)
            self.hand_back(unstarted)

    def _hold_back(self, run: Run, outcome: Outcome) -> None:
        run.settlement = self._policy.settlement_for(run, outcome)
        self._on_ended(run)

    def _on_ended(self, run: Run) -> None:
        assert run.settlement
        if self._board.end(run.slot, run.settlement) > SMALL_SETTLEMENT:
            self._large.add(run)
        self._ended.append(run)
