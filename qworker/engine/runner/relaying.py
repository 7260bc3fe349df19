"""Runs the outbox's relay on a thread of the runner, so that it goes on beside long jobs."""

import threading
import time
from collections.abc import Callable

from qworker.app import App
from qworker.engine.output import Output
from qworker.outbox.relay import INTERVAL, Relay
from qworker.store.format.outbox import time_of
from qworker.util.text import one_line

# Seconds for which a runner waits for the relay's first look, and for its last words.
_LONGEST_WAIT = 1.0
_BRIEF_PAUSE = 0.1


class Relaying:
    """With `catches_up`, the runner first waits for the rows that there are to be sent."""

    def __init__(self, app: App, output: Output, catches_up: bool) -> None:
        self._relay = Relay(app.store, app.dispatcher.sender, app.outboxes)
        self._output, self._catches_up, self._began = output, catches_up, time.time()
        self._is_ready, self._is_stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="qworker-relay", daemon=True)
        self._told: set[str] = set()

    def start(self, should_stop: Callable[[], object]) -> None:
        self._thread.start()
        # Also because SQLAlchemy learns about a server at its first connection, without a lock.
        while not self._is_ready.wait(_LONGEST_WAIT) and self._catches_up and not should_stop():
            pass

    def stop(self) -> None:
        self._is_stopped.set()
        self._thread.join(_LONGEST_WAIT)

    def _run(self) -> None:
        while not self._is_stopped.is_set():
            if not self._is_ready.is_set():
                self._try(self._relay.look)
                if not (self._catches_up and self._has_old_rows()):
                    self._is_ready.set()
            if not self._try(self._relay.do_round):
                self._is_stopped.wait(INTERVAL if self._is_ready.is_set() else _BRIEF_PAUSE)
        self._try(self._relay.leave)

    def _has_old_rows(self) -> bool:
        backlogs = (each for each in self._relay.backlogs if not each.trouble)
        return any(each.oldest and time_of(each.oldest) <= self._began for each in backlogs)

    def _try(self, step: Callable[[], bool | None]) -> bool | None:
        """Tells of each trouble once, for as long as it lasts."""
        try:
            result = step()
            troubles = {each.trouble for each in self._relay.backlogs if each.trouble}
        except Exception as error:
            result, troubles = None, {f"the outbox is not being relayed: {error}"}
            self._is_ready.set()
        for trouble in sorted(troubles - self._told):
            self._output.warning(one_line(trouble, 1000))
        self._told = troubles
        return result
