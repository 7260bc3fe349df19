"""The last step of a run: once Redis has settled it, a line, an event and a count tell its fate.

A fate is what became of the job, such as `succeeded`, `retrying` or `failed`.
"""

import collections
import logging
from collections.abc import Sequence
from typing import Any

from qworker import events
from qworker.app import App
from qworker.engine.drops import tell_dropped
from qworker.engine.output import Output
from qworker.engine.runner.failure_log import FailureLog
from qworker.engine.runner.metrics import Recorder
from qworker.engine.runner.run import Run
from qworker.store.format.states import FATES
from qworker.store.operations.exchange import Note
from qworker.util.durations import human

_LEVELS = {
    **dict.fromkeys(("retrying", "postponed", "dropped", "refused"), logging.WARNING),
    "failed": logging.ERROR,
}


class Reporter:
    def __init__(self, app: App, output: Output) -> None:
        self._events, self._output = app.dispatcher.events, output
        self._recorder = Recorder(app.store)
        self.failure_log = FailureLog(output)
        self._uncounted: collections.deque[tuple[list[Run], dict[str, str]]] = collections.deque()

    def report(self, runs: list[Run], notes: Sequence[Note]) -> None:
        fates = {n.id: FATES.get(n.became, n.became) for n in notes if not n.job} if notes else {}
        self._uncounted.append((runs, fates))
        if notes or self._events.listeners or self._output.level <= logging.INFO:
            for run in runs:
                if not run.is_silent:
                    self._tell(run, fates.get(run.id, "succeeded"))
        for note in notes:
            if note.job:
                self._recorder.count(note.queue, note.job, "dropped")
                tell_dropped(self._output, note)
        if notes:
            self.failure_log.wait_briefly()

    def count_reported(self) -> None:
        """Counting can wait, so it is left for a moment when the loop has nothing else to do."""
        while self._uncounted:
            try:
                runs, fates = self._uncounted.popleft()
            except IndexError:
                return  # The thread that flushes has taken it.
            self._recorder.count_runs(runs, fates)

    def flush_metrics(self) -> None:
        self.count_reported()
        self._recorder.flush()

    def _tell(self, run: Run, fate: str) -> None:
        level, line = _LEVELS.get(fate, logging.INFO), None
        if level >= self._output.level:
            line = self._write(run, fate, level)
        if self._events.listeners and not run.is_hook and (event := _event(run, fate)):
            if run.variables:
                run.variables.copy().run(self._events.emit, event)
            else:
                self._events.emit(event)
        if line and fate in ("retrying", "failed"):
            self.failure_log.add(run, level, fate, *line)

    def _write(self, run: Run, fate: str, level: int) -> tuple[str, dict[str, Any]]:
        """Returns the line's message and fields."""
        failure, delay = run.setback and run.setback.failure, _delay(run)
        job_id = run.state.spec.hook if run.is_hook and run.state.spec else run.id
        what = f"{run.record.name} (failure hook)" if run.is_hook else run.record.name
        message = f"{what} {job_id} on {run.state.queue}"
        if run.has_begun:
            message += f" in {human(run.runtime)}"
        if run.state.attempts > 1 or fate == "retrying":
            message += f", attempt {run.state.attempts}{f' of {run.tries}' if run.tries else ''}"
        if fate in ("retrying", "released"):
            message += f", next in {human(delay)}"
        if fate == "refused":
            message += ": this runner no longer held it"
        elif failure:
            message += f": {failure.error}"
        fields: dict[str, Any] = {
            "job": run.record.name,
            "job_id": job_id,
            "queue": run.state.queue,
            "attempt": run.state.attempts,
            "runtime": round(run.runtime, 6),
        }
        if run.is_hook:
            fields["hook"] = True
        if failure:
            fields |= {"cause": failure.cause, "error": failure.error}
        trace = failure.traceback if failure and fate == "failed" else ""
        self._output.write(level, fate, message, trace, always=False, **fields)
        return message, fields


def _delay(run: Run) -> float:
    return run.setback.delay / 1000 if run.setback else 0


def _event(run: Run, fate: str) -> events.Event | None:
    job = run.id, run.record.name, run.state.queue
    failure = run.setback and run.setback.failure
    if fate == "succeeded":
        return events.JobSucceeded(*job, run.state.attempts, run.runtime, run.result)
    if fate == "retrying" and failure:
        return events.JobRetrying(*job, run.state.attempts, _delay(run), failure, run.exception)
    if fate == "failed" and failure:
        return events.JobFailed(*job, failure, run.exception)
    if fate == "released":
        return events.JobReleased(*job, _delay(run))
    if fate == "suspended":
        return events.JobSuspended(*job)
    if fate == "interrupted":
        return events.JobInterrupted(*job, run.cursor)
    return None
