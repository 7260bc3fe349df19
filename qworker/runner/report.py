"""Tells what became of each run, once Redis has accepted it: a line, an event and a count."""

import logging

from msgspec import Struct

from qworker import events
from qworker.app import App
from qworker.durations import human
from qworker.metrics import Recorder
from qworker.output import Output
from qworker.records import FATES
from qworker.runner.run import Run

_LEVELS = {
    **dict.fromkeys(("retrying", "postponed", "dropped", "refused"), logging.WARNING),
    "failed": logging.ERROR,
}


class Note(Struct):
    """What the `exchange` verb did with a job, unless it simply succeeded."""

    id: str
    became: str
    hook: str | None = None
    job: str = ""
    queue: str = ""


class Reporter:
    def __init__(self, app: App, output: Output) -> None:
        self._events, self._output = app.dispatcher.events, output
        self.recorder = Recorder(app.store)

    def report(self, runs: list[Run], notes: list[Note]) -> None:
        fates = {n.id: FATES.get(n.became, n.became) for n in notes if not n.job} if notes else {}
        for run in runs:
            if run.is_hook or run.is_silent:
                continue
            fate = fates.get(run.id, "succeeded")
            if run.has_begun:
                wait = run.state.started - (run.state.since or run.record.dispatched)
                self.recorder.count(run.queue, run.name, fate, wait, run.runtime * 1000, run.raw_id)
            elif run.definition or fate == "failed":
                self.recorder.count(run.queue, run.name, fate)
        if notes or self._events.listeners or self._output.level <= logging.INFO:
            for run in runs:
                if not run.is_silent:
                    self._tell(run, fates.get(run.id, "succeeded"))
        for note in notes:
            if note.job:
                self._tell_dropped(note)

    def _tell(self, run: Run, fate: str) -> None:
        self._log(run, fate)
        if self._events.listeners and not run.is_hook and (event := _event(run, fate)):
            if run.variables:
                run.variables.copy().run(self._events.emit, event)
            else:
                self._events.emit(event)

    def _log(self, run: Run, fate: str) -> None:
        level = _LEVELS.get(fate, logging.INFO)
        if level < self._output.level:
            return
        failure, delay = run.failure, _delay(run)
        job_id = run.state.spec.hook if run.is_hook and run.state.spec else run.id
        message = f"{run.name}{' (failure hook)' if run.is_hook else ''} {job_id} on {run.queue}"
        if run.has_begun:
            message += f" in {human(run.runtime)}"
        if run.attempt > 1 or fate == "retrying":
            message += f", attempt {run.attempt}{f' of {run.tries}' if run.tries else ''}"
        if fate in ("retrying", "released"):
            message += f", next in {human(delay)}"
        if fate == "refused":
            message += ": this runner no longer held it"
        elif failure:
            message += f": {failure.error}"
        self._output.write(
            level,
            fate,
            message,
            failure.traceback if failure and fate == "failed" else "",
            always=False,
            job=run.name,
            job_id=job_id,
            queue=run.queue,
            attempt=run.attempt,
            runtime=round(run.runtime, 6),
            **({"hook": True} if run.is_hook else {}),
            **({"cause": failure.cause, "error": failure.error} if failure else {}),
        )

    def _tell_dropped(self, note: Note) -> None:
        self.recorder.count(note.queue, note.job, "dropped")
        message = f"{note.job} {note.id} on {note.queue}: a limit with drop=True was full"
        self._output.write(
            logging.WARNING, "dropped", message, job=note.job, job_id=note.id, queue=note.queue
        )


def _delay(run: Run) -> float:
    return (run.outcome.delay or 0) / 1000 if run.outcome else 0


def _event(run: Run, fate: str) -> events.Event | None:
    job = run.id, run.name, run.queue
    if fate == "succeeded":
        return events.JobSucceeded(*job, run.attempt, run.runtime, run.result)
    if fate == "retrying" and run.failure:
        return events.JobRetrying(*job, run.attempt, _delay(run), run.failure, run.exception)
    if fate == "failed" and run.failure:
        return events.JobFailed(*job, run.failure, run.exception)
    if fate == "released":
        return events.JobReleased(*job, _delay(run))
    if fate == "interrupted":
        return events.JobInterrupted(*job, run.cursor)
    return None
