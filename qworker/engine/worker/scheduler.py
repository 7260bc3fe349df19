"""The worker's thread for schedules. However many are due, no beat has to wait for them."""

import threading
from collections.abc import Callable, Sequence

from qworker.engine.output import Output
from qworker.errors import QworkerError, StoreFull, StoreUnavailable
from qworker.store import Store
from qworker.store.format.schedules import Schedule
from qworker.workflows.ticker import Ticker

# Seconds. Any process may put a schedule at any time.
_LONGEST_PAUSE = 1


class Scheduler:
    """`break_down` gets any error of qworker's own, which would otherwise end the thread unseen."""

    def __init__(self, output: Output, break_down: Callable[[Exception], None]) -> None:
        self._output, self._break_down = output, break_down
        self._ticker: Ticker | None = None
        self._alarm = threading.Event()
        self._is_stopping = False
        self._complaints: set[str] = set()

    @property
    def timetable(self) -> str | None:
        return self._ticker.timetable if self._ticker else None

    def learn_of_code(self, schedules: Sequence[Schedule]) -> None:
        ticker = Ticker(schedules, self._complain)
        if ticker.timetable != self.timetable:
            self._ticker = ticker
            self._alarm.set()

    def start_with(self, store: Store) -> None:
        threading.Thread(None, self._run, "qworker-schedules", (store,), daemon=True).start()

    def finish(self) -> None:
        """What it has taken and not fired, other workers take after a few seconds."""
        self._is_stopping = True
        self._alarm.set()

    def _run(self, store: Store) -> None:
        try:
            while not self._is_stopping:
                self._alarm.clear()
                pause = self._fire(store, self._ticker) if self._ticker else _LONGEST_PAUSE
                self._alarm.wait(min(pause, _LONGEST_PAUSE))
        except Exception as error:
            self._break_down(error)

    def _fire(self, store: Store, ticker: Ticker) -> float:
        """Returns the seconds until there is more to do."""
        try:
            return store.run(ticker.fire_some())
        except QworkerError as error:
            # The heartbeat tells of an outage.
            if isinstance(error, StoreFull) or not isinstance(error, StoreUnavailable):
                self._complain(f"schedules cannot be fired: {error}")
            return _LONGEST_PAUSE

    def _complain(self, text: str) -> None:
        if text not in self._complaints:
            self._complaints.add(text)
            self._output.error(text)
