"""The work in Redis that belongs to no one worker: reclaiming, tidying, and firing schedules."""

import math
import time
from typing import TYPE_CHECKING

from qworker.errors import QworkerError, StoreUnavailable
from qworker.output import Output
from qworker.records import ScheduleSpec
from qworker.store import Store
from qworker.text import plural

if TYPE_CHECKING:
    from qworker.schedule import Ticker

_LONGEST_TIDY = 0.1


class Chores:
    def __init__(self, store: Store, output: Output) -> None:
        self._store, self._output = store, output
        self._ticker: Ticker | None = None
        self._last_error = ""
        self.reclaim_from = 0.0

    def set_schedules(self, specs: list[ScheduleSpec]) -> None:
        self._ticker = None
        if specs:
            from qworker.schedule import Ticker

            self._ticker = Ticker(specs)

    def do(self, clock_offset: float) -> float:
        """Returns the seconds until there is more to do."""
        try:
            due, ticker = math.inf, self._ticker
            if ticker:
                due = self._store.run(ticker.fire_due(time.monotonic() * 1000 + clock_offset))
            return 0 if self._tidy() else (due - clock_offset + 1) / 1000 - time.monotonic()
        except QworkerError as error:
            # The next beat notices an outage.
            if not isinstance(error, StoreUnavailable) and str(error) != self._last_error:
                self._output.error(str(error))
            self._last_error = str(error)
            return math.inf

    def _tidy(self) -> bool:
        began = time.monotonic()
        while True:
            has_more, reclaimed = self._store.call("tidy", int(began >= self.reclaim_from))
            if reclaimed:
                self._output.warning(f"took back {plural(reclaimed, 'job')} from a silent worker")
            if not has_more or time.monotonic() - began > _LONGEST_TIDY:
                return bool(has_more)
