"""Gives up on a runner whose import of the app hangs, so that a new one can try."""

import time

from qworker.engine.output import Output
from qworker.engine.worker.pool import Pool
from qworker.engine.worker.processes import RunnerProcess
from qworker.engine.worker.states import RunnerState
from qworker.util.durations import human

# All in seconds.
_WARNING = 10
_LEAST_PATIENCE = 20
# Until an import has ended, nothing tells a slow one from one that hangs.
_FIRST_PATIENCE = 300


class Imports:
    """Each new try gets twice the time of the one before, so that a slow import gets through."""

    def __init__(self, output: Output, pool: Pool) -> None:
        self._output, self._pool = output, pool
        self._longest = 0.0
        self._patience: float = _FIRST_PATIENCE
        self._warned: set[RunnerProcess] = set()

    def on_imported(self, runner: RunnerProcess) -> None:
        self._longest = max(self._longest, time.monotonic() - runner.spawned)
        self._patience = max(5 * self._longest, _LEAST_PATIENCE)

    def check(self) -> None:
        importing = [r for r in self._pool.runners if r.state is RunnerState.IMPORTING]
        self._warned.intersection_update(importing)
        now, patience = time.monotonic(), self._patience
        for runner in importing:
            taken = now - runner.spawned
            if taken > patience:
                self._patience = 2 * patience
                self._output.warning(
                    f"runner {runner.pid} has not imported the app in {human(patience)}; "
                    f"starting another, which gets {human(self._patience)}"
                )
                self._pool.retire(runner, "import")
            elif taken > max(_WARNING, 2 * self._longest) and runner not in self._warned:
                self._warned.add(runner)
                self._output.warning(
                    f"runner {runner.pid} is still importing the app after {human(round(taken))}; "
                    "see what the app waits for as it is imported, or in its lifespan"
                )
