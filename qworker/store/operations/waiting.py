"""Waiting for jobs and workflows to end, with one blocking read however many callers wait.

A Listener serves the tasks of one event loop, or the threads of one process. Redis signals its
token with the id of whatever has ended. One of the waiting callers reads those signals for all,
and hands that duty on when it leaves. So no thread or task has to run in the background.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from qworker.store.operations.request import FindListener, Operation, Request, Sleep, Wait
from qworker.util.ids import new_id

# Seconds after which a caller looks again unasked, in case Redis has lost or evicted a signal.
_LOOK_AGAIN_AFTER = 30

Alarm = threading.Event | asyncio.Event


class _TakeSignals(Request[list[str]]):
    verb = "take_signals"
    token: str

    def read(self, reply: Any) -> list[str]:
        return [subject.decode() for subject in reply]


class _Watch:
    """One caller's wait."""

    def __init__(self, alarm: Alarm) -> None:
        self.alarm = alarm
        self.is_signalled = False


class Listener:
    def __init__(self, new_alarm: Callable[[], Alarm]) -> None:
        self._new_alarm, self._token = new_alarm, new_id()
        # Dicts serve as sets that keep their order.
        self._watches: dict[str, dict[_Watch, None]] = {}
        self._sleepers: dict[_Watch, None] = {}
        self._reader: _Watch | None = None
        # It may be older than gevent's patches, so nothing under it may switch greenlets, as
        # setting an alarm can.
        self._lock = threading.Lock()

    def until_ended[T](
        self,
        subject: str,
        look: Callable[[str], Request[T]],
        has_ended: Callable[[T], bool],
        seconds: float,
    ) -> Operation[T]:
        deadline, watch = time.monotonic() + seconds, _Watch(self._new_alarm())
        with self._lock:
            self._watches.setdefault(subject, {})[watch] = None
        try:
            while True:
                watch.is_signalled = False
                reply = yield from look(self._token)
                if has_ended(reply) or time.monotonic() >= deadline:
                    return reply
                yield from self._wait(watch, min(deadline, time.monotonic() + _LOOK_AGAIN_AFTER))
        finally:
            with self._lock:
                del self._watches[subject][watch]
                if not self._watches[subject]:
                    del self._watches[subject]

    def _wait(self, watch: _Watch, deadline: float) -> Operation[None]:
        try:
            while True:
                watch.alarm.clear()
                if watch.is_signalled or (left := deadline - time.monotonic()) <= 0:
                    return
                with self._lock:
                    self._reader = self._reader or watch
                    self._sleepers[watch] = None
                if self._reader is watch:
                    yield from self._read_signals(left)
                else:
                    yield Sleep(watch.alarm, left)
        finally:
            with self._lock:
                self._sleepers.pop(watch, None)
                if self._reader is watch:
                    self._reader = None
                # The newest is the least likely to time out soon, and so to break off a read.
                successor = None if self._reader else next(reversed(self._sleepers), None)
            if successor:
                successor.alarm.set()

    def _read_signals(self, seconds: float) -> Operation[None]:
        subjects = [""]  # If the read is cut short, any signal may have been lost with it.
        try:
            first = yield Wait(self._token, seconds, is_shared=True)
            more = (
                (yield from _TakeSignals(self._token)) if first and len(self._watches) > 1 else []
            )
            subjects = [] if first is None else [first, *more]
        finally:
            with self._lock:
                ended = self._watches if "" in subjects else subjects
                watches = [watch for subject in ended for watch in self._watches.get(subject, ())]
            for watch in watches:
                watch.is_signalled = True
                watch.alarm.set()


def wait_for_end[T](
    subject: str,
    look: Callable[[str], Request[T]],
    has_ended: Callable[[T], bool],
    seconds: float = math.inf,
) -> Operation[T]:
    """Returns the reply that shows the end, or the last one when the time is up.

    `look` makes the request that looks at `subject`, and has its end signalled to the given token.
    """
    listener: Listener = yield FindListener()
    return (yield from listener.until_ended(subject, look, has_ended, seconds))
