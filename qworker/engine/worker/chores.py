"""The work in Redis that belongs to no one worker: reclaiming, tidying, and firing schedules."""

import math
import time

from qworker.engine.output import Output
from qworker.engine.worker.clock import RedisClock
from qworker.errors import QworkerError, StoreUnavailable
from qworker.store import Store
from qworker.store.operations.server import Tidy
from qworker.util.text import plural
from qworker.workflows.schedules import Ticker

_LONGEST_TIDY = 0.1


class Chores:
    def __init__(self, output: Output, clock: RedisClock) -> None:
        self._output, self._clock = output, clock
        self._last_error = ""
        self.ticker = Ticker([])
        self.reclaim_from = 0.0

    def do(self, store: Store) -> float:
        """Returns the seconds until there is more to do."""
        try:
            due = store.run(self.ticker.fire_due(self._clock.now()))
            return 0 if self._tidy(store) else (due + 1 - self._clock.now()) / 1000
        except QworkerError as error:
            # The next beat notices an outage.
            if not isinstance(error, StoreUnavailable) and str(error) != self._last_error:
                self._output.error(str(error))
            self._last_error = str(error)
            return math.inf

    def _tidy(self, store: Store) -> bool:
        """Returns whether more is left."""
        began = time.monotonic()
        while True:
            tidied = store.call(Tidy(reclaims=began >= self.reclaim_from))
            if count := tidied.reclaimed_jobs:
                self._output.warning(f"took back {plural(count, 'job')} from a silent worker")
            if not tidied.has_more or time.monotonic() - began > _LONGEST_TIDY:
                return tidied.has_more
