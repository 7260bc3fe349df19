"""The runner's one loop: exchange outcomes for jobs, start them, wait."""

import math
import os
import threading
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from qworker import events
from qworker.app import App
from qworker.config import WorkOptions
from qworker.errors import QworkerError
from qworker.link import ENDED, Board, Go, Idle, Leaving, Message, Reason, Unfollowed
from qworker.output import Output
from qworker.records import decode_state, pack
from qworker.runner.policy import Policy
from qworker.runner.report import Note, Reporter
from qworker.runner.run import Run
from qworker.runner.slots import Slots
from qworker.store import tidy_up
from qworker.store.waiter import Waiter

_decode_notes = msgspec.msgpack.Decoder(list[Note]).decode


class LeaseLost(QworkerError):
    """This runner's jobs have gone to others."""


class Terms(Struct, omit_defaults=True):
    """The terms of a claim. Without `queues`, it takes from every queue in turn."""

    queues: list[str] | None = None
    follow: list[str] | None = None
    quota_of: str | None = None
    was_idle: bool = False
    is_blocked: bool = False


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
    ) -> None:
        self._app, self._options, self._board, self._tell = app, options, board, tell
        self._lease, self._follow = go.lease, list(go.follow)
        self._quota_of = go.worker if options.max_jobs else None
        self._has_terms = bool(options.queue.names or self._quota_of)
        self._events = app.dispatcher.events
        self._policy = Policy(options)
        self._waiter = Waiter(app.store)
        self._slots = Slots(options.concurrency, self._policy, self._on_ended, self._waiter.wake)
        self._free = list(range(options.concurrency))
        self._ended: list[Run] = []
        self._is_idle = self._is_winding_down = self._is_paused = False
        self._is_stop_announced = False
        self._announcing = threading.RLock()
        self.reporter = Reporter(app, output)
        self.runs: dict[str, Run] = {}
        self.stop_reason = ""
        # Called on the loop's thread with the runs that are about to be settled.
        self.before_settling: Callable[[list[Run]], None] | None = None

    def run(self) -> None:
        queues = self._options.queue.names or ["*"]
        markers = self._app.store.call("markers", self._lease, *queues)
        self._events.emit(events.WorkerStarted(os.getpid()))
        reply = None
        try:
            while True:
                verdict, pause = self._step(reply)
                reply = None
                if self._ended or verdict == b"more" or (self._follow and self._may_claim()):
                    continue
                if not self.runs and self._should_leave(verdict):
                    break
                reply = self._wait(markers, pause)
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

    def _should_leave(self, verdict: bytes) -> bool:
        is_done = verdict == b"spent" or (self._is_idle and self._is_winding_down)
        if is_done and not self.stop_reason:
            self.stop_reason = Reason.MAX_JOBS if verdict == b"spent" else Reason.EMPTY
            self._tell(Leaving(self.stop_reason))
        elif self._is_idle and self._options.stop_when_empty:
            self._tell(Idle())
        return bool(self.stop_reason)

    def _step(self, reply: Any) -> tuple[bytes, float]:
        """Returns Redis's verdict, and for how long there is nothing to claim."""
        # Other threads only append, so this loses none.
        ended = self._ended[:]
        del self._ended[: len(ended)]
        if ended and self.before_settling:
            self.before_settling(ended)
        want = 0 if self.stop_reason or self._is_paused else len(self._free) + len(ended)
        if not (ended or want or self._is_idle):
            return b"ok", math.inf
        verdict, now, claimed, *rest = reply or self._app.store.call(*self._request(ended, want))
        self._board.count_exchange()
        if verdict in (b"lost", b"outdated"):
            raise LeaseLost("its lease has run out, or Redis has lost recent writes")
        for run in ended:
            self._board.vacate(run.slot)
            self._free.append(run.slot)
            del self.runs[run.id]
        notes = _decode_notes(rest[0]) if rest[0] else []
        if self._events.listeners:
            with self._board.listening():
                self.reporter.report(ended, notes)
        elif ended or notes:
            self.reporter.report(ended, notes)
        if notes:
            self._take_notes(ended, notes)
        self._is_idle = verdict == b"ok" and len(claimed) < 3 * (len(self._free) if reply else want)
        if claimed:
            self._start(claimed, now)
        if verdict == b"restart":
            self.leave(Reason.RESTART)
        if verdict == b"lapsed":
            return verdict, 0.1
        return verdict, (rest[1] - now) / 1000 if len(rest) > 1 else math.inf

    def _wait(self, markers: list[bytes], pause: float) -> Any:
        """Returns the reply to the next exchange, if Redis has made it as work arrived."""
        if not self._is_idle:
            return self._waiter.wait(None, pause)
        # With nothing to settle, that exchange is known already.
        is_known = not (self.runs or self._follow or self._is_paused)
        then = self._request([], len(self._free)) if is_known else None
        return self._waiter.wait(markers, pause, then)

    def _request(self, ended: list[Run], want: int) -> list[Any]:
        terms = self._terms(want) if self._has_terms or self._is_idle else b""
        request = [
            "exchange",
            self._lease,
            b"%d" % (self._board.exchanges + 1),
            b"%d" % want,
            terms,
        ]
        for run in ended:
            request += run.settlement
        return request

    def _terms(self, want: int) -> bytes:
        queues = self._options.queue
        follow, self._follow = self._follow[:want], self._follow[want:]
        waiting = self._is_idle, self._waiter.is_blocked
        return pack(Terms(queues.in_order() or None, follow or None, self._quota_of, *waiting))

    def _take_notes(self, ended: list[Run], notes: list[Note]) -> None:
        for note in notes:
            if note.became == "untidy":
                self._app.store.run(tidy_up())
            elif self._quota_of and note.hook:
                self._follow.append(note.hook)
        if self._quota_of:
            self._follow += [run.id for run in ended if run.is_hook and _will_retry(run)]

    def _start(self, claimed: list[bytes], now: int) -> None:
        starting, clock = [], self._board.clock()
        for i in range(0, len(claimed), 3):
            state, slot = decode_state(claimed[i + 2]), self._free.pop()
            run = self._policy.admit(self._app, claimed[i], claimed[i + 1], state, slot, now)
            self.runs[run.id] = run
            if run.settlement:
                self._on_ended(run)
            elif self.stop_reason:
                self._policy.put_back(run)
                self._on_ended(run)
            else:
                if run.timeout:
                    run.deadline = clock + run.timeout
                self._board.occupy(run.slot, run.raw_id, run.deadline)
                starting.append(run)
        self._slots.start(starting)

    def _on_ended(self, run: Run) -> None:
        if run.has_ended:
            self._board.set_deadline(run.slot, ENDED)
        self._ended.append(run)


def _will_retry(run: Run) -> bool:
    return run.outcome is not None and run.outcome.action == "retry"
