"""What a worker does when a runner leaves: in good order, by a crash, or with a broken app."""

import contextlib
from collections.abc import Iterator

from qworker.engine.options import WorkOptions
from qworker.engine.output import Output
from qworker.engine.protocol import Reason
from qworker.engine.worker.heartbeat import Heartbeat
from qworker.engine.worker.lifecycle import Lifecycle
from qworker.engine.worker.pool import Pool
from qworker.engine.worker.processes import RunnerProcess
from qworker.engine.worker.states import RunnerState, WorkerState
from qworker.errors import QworkerError

_EXPLANATIONS = {
    Reason.MEMORY: "it is over --memory",
    Reason.TIMEOUT: "a job had to be stopped",
}


class Departures:
    def __init__(
        self,
        options: WorkOptions,
        output: Output,
        pool: Pool,
        heartbeat: Heartbeat,
        lifecycle: Lifecycle,
    ) -> None:
        self._options, self._output, self._pool = options, output, pool
        self._heartbeat, self._lifecycle = heartbeat, lifecycle
        # Why the newest runners do not start, and when the last of them was born.
        self.import_error = "", 0.0

    def on_leaving(self, runner: RunnerProcess, reason: str) -> None:
        """The runner has decided to take no more jobs."""
        lifecycle = self._lifecycle
        runner.state = runner.state.after("retire")
        if reason == Reason.RESTART:
            lifecycle.stop(reason)
        elif reason in Reason.OUT_OF_WORK:
            lifecycle.wind_down()
        elif lifecycle.state is not WorkerState.STOPPING:
            if reason in _EXPLANATIONS:
                self._output.info(
                    "worker", f"replacing runner {runner.pid}: {_EXPLANATIONS[reason]}"
                )
            if lifecycle.state is WorkerState.WINDING_DOWN:
                self.spawn_finisher([])

    def on_exit(self, runner: RunnerProcess) -> None:
        jobs, state = list(runner.board.deadlines()), runner.state
        closing = self._pool.remove(runner)
        if state is RunnerState.IMPORTING:
            is_explained = runner.error and runner.exit_code == 1
            error = f"a runner {runner.cause_of_death()} while it imported the app"
            return self._on_broken(runner.error if is_explained else error, runner.born)
        self._heartbeat.close_lease(closing)
        is_orderly = state is RunnerState.DISMISSED or (
            state is RunnerState.RETIRING and not runner.exit_code
        )
        if jobs or not is_orderly:
            self._output.warning(f"runner {runner.pid} {runner.cause_of_death()}")
            if not jobs:
                self._pool.hold_off()
            # Only a runner has the code to judge the crash, and to run the hook.
            elif self._lifecycle.state is WorkerState.WINDING_DOWN or self._options.max_jobs:
                self.spawn_finisher(jobs)

    def spawn_finisher(self, follow: list[str]) -> None:
        """A runner that sees these jobs to their end, for a worker that is about to leave."""
        if self._lifecycle.state is not WorkerState.STOPPING:
            with self.spawning():
                self._pool.spawn(follow if self._options.max_jobs else [])

    @contextlib.contextmanager
    def spawning(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._on_broken(f"a runner could not be started: {error}", self._heartbeat.clock.now())

    def _on_broken(self, error: str, born: float) -> None:
        is_watching = self._options.watch
        if not (self._heartbeat.store or is_watching):
            raise QworkerError(error)
        if self._lifecycle.state is WorkerState.WINDING_DOWN:
            self._lifecycle.exit_code = 1
        known_error, known_at = self.import_error
        if error != known_error or (born > known_at and is_watching):
            is_served = any(runner.state is RunnerState.WORKING for runner in self._pool.runners)
            self._output.error(error + ("\nThe old runners keep working." if is_served else ""))
        self.import_error = error, born
        self._pool.hold_off(until_next_generation=is_watching)
        self._heartbeat.beat_now()
