"""Decides what becomes of a claimed job: whether it starts, and what its ending means."""

import logging
import math
import random
import traceback

import msgspec

from qworker.app import App
from qworker.config import WorkOptions
from qworker.context import Fail, Interrupted, Release
from qworker.definition import Definition, backoff_function, exponential_backoff
from qworker.durations import human
from qworker.errors import InvalidArguments
from qworker.events import call_quietly
from qworker.records import (
    Attempt,
    Cause,
    Failure,
    Outcome,
    Record,
    State,
    UnknownVersion,
    pack,
    searchable_text,
)
from qworker.runner.run import Run
from qworker.text import one_line, printable, shorten

HOOK_TRIES = 3
UNKNOWN_PATIENCE = 600

_hook_backoff = backoff_function([1, 5])
_LONGEST_TRACEBACK = 20_000


class Policy:
    def __init__(self, options: WorkOptions) -> None:
        self._options = options
        self._backoff = (
            backoff_function(options.backoff) if options.backoff else exponential_backoff
        )

    def admit(self, app: App, raw_id: bytes, data: bytes, state: State, slot: int, now: int) -> Run:
        """Finds the job's code and limits. A job that is not to start is given its settlement."""
        problem = None
        try:
            record = Record.read(data)
        except (ValueError, RecursionError) as error:
            record, problem = Record.salvage(data), error
        definition = app.dispatcher.definitions.get(record.name)
        run = Run(
            id=raw_id.decode(errors="replace"),
            name=record.name,
            queue=state.queue,
            attempt=state.attempts,
            app=app,
            lease=state.lease,
            meta=record.meta,
            stored_cursor=state.cursor,
            stored_previous=state.previous,
            raw_id=raw_id,
            record=record,
            state=state,
            definition=definition,
            slot=slot,
            claimed_at=now,
        )
        if definition and not state.damaged:
            self._apply(definition, run)
        elif isinstance(problem, UnknownVersion):
            self._postpone(run, f"a later release of qworker stored it ({problem})")
        elif problem or state.damaged:
            self._fail(run, self._describe(run, "invalid", "InvalidJob", "its record is damaged"))
        else:
            self._postpone(
                run, f"this worker's code has no job named {record.name!r} (see App's `imports`)"
            )
        return run

    def _apply(self, definition: Definition, run: Run) -> None:
        options = self._options
        run.is_async = definition.is_async
        run.tries = definition.tries or (None if definition.retry_for else options.tries)
        run.timeout = options.timeout if definition.timeout is None else definition.timeout
        if run.state.subject:
            run.is_hook, run.tries = True, HOOK_TRIES
            run.timeout = options.timeout and max(options.timeout, run.timeout)
            if not definition.hook:
                run.is_silent = True
                return self.succeed(run)
            run.is_async = definition.hook.is_async
        if run.state.crash:
            self._judge_crash(run)

    def succeed(self, run: Run) -> None:
        definition, result = run.definition, b"null"
        assert definition
        if run.result is not None and not run.is_hook:
            try:
                result = definition.signature.result.encode(run.result, "the result")
                run.app.dispatcher.check_size(len(result), "the result")
            except Exception as error:
                # The work is done: failing the job would only repeat it.
                result = (
                    b"!" + one_line(run.scrub(f"{definition.name} succeeded, but {error}")).encode()
                )
                logging.getLogger("qworker").warning("%s", result[1:].decode())
        runtime, flag = int(run.runtime * 1e6), " secret" if definition.redact else ""
        header = (
            f"1 succeeded {run.queue} {definition.name} {run.attempt} "
            f"{run.claimed_at + runtime // 1000} {runtime}{flag}\n"
        )
        keep = b"0" if run.is_hook else definition.keep
        run.settlement = run.raw_id, keep, header.encode() + result

    def handle(self, run: Run, error: BaseException) -> None:
        error = run.exception = _lone_signal(error)
        assert run.definition
        if run.is_overdue and not run.is_cancelled:
            message = f"timed out after {human(run.timeout)}"
            self._retry(run, self._describe(run, "timeout", "JobTimeout", message, error))
        elif isinstance(error, Interrupted) or run.is_cancelled:
            self._settle(run, Outcome("interrupt"))
        elif isinstance(error, InvalidArguments) and not run.has_begun:
            self._fail(run, self._describe(run, "invalid", "InvalidArguments", str(error)))
        elif isinstance(error, Release) and self._time_left(run) > 0:
            self._release(run, error)
        elif isinstance(error, Release):
            span = human(run.definition.retry_for or 0)
            message = f"still being released when its retry_for ({span}) ran out"
            self._fail(run, self._describe(run, "exception", "Release", message, error))
        else:
            failure = self._describe(run, "exception", type(error).__name__, None, error)
            is_final = isinstance(error, (Fail, *(() if run.is_hook else run.definition.fail_on)))
            (self._fail if is_final else self._retry)(run, failure)

    def put_back(self, run: Run) -> None:
        """For a job that was claimed just as the runner was told to stop."""
        run.is_silent = True
        self._settle(run, Outcome("interrupt", refund=True))

    def _judge_crash(self, run: Run) -> None:
        crash = run.state.crash
        assert crash
        if crash.overdue:
            message = f"timed out after {human(run.timeout)}, and had to be killed"
            failure = self._describe(run, "timeout", "JobTimeout", message)
        else:
            failure = self._describe(run, "crash", "Crash", crash.error)
        self._retry(run, failure, waited=(run.now - crash.at) / 1000)

    def _postpone(self, run: Run, reason: str) -> None:
        """Leaves the job to a worker with newer code, for a while."""
        waited = (run.now - (run.state.unknown_since or run.now)) / 1000
        failure = self._describe(run, "invalid", "UnknownJob", reason)
        if waited >= UNKNOWN_PATIENCE:
            return self._fail(run, failure)
        run.failure, run.is_silent = failure, bool(run.state.unknown_since)
        delay = min(1 + waited / 10, 15) * random.uniform(0.5, 1)
        self._settle(run, Outcome("unknown", round(delay * 1000), refund=True))

    def _release(self, run: Run, release: Release) -> None:
        assert run.definition
        outcome = Outcome("release", release.milliseconds)
        if release.hold:
            values = run.app.dispatcher.carried_values()
            values |= run.definition.signature.with_defaults(run.args)
            try:
                release.hold.key.check(run.name, values)
                outcome.hold = release.hold.gate(values).name
            except Exception as error:
                return self.handle(run, error)
        self._settle(run, outcome)

    def _time_left(self, run: Run) -> float:
        if not run.definition or run.definition.retry_for is None or run.is_hook:
            return math.inf
        return run.definition.retry_for - (run.now - run.state.first_start) / 1000

    def _retry(self, run: Run, failure: Failure, waited: float = 0) -> None:
        assert run.definition
        time_left = self._time_left(run)
        if time_left <= 0 or run.attempt >= (run.tries or math.inf):
            return self._fail(run, failure)
        backoff = _hook_backoff if run.is_hook else run.definition.backoff or self._backoff
        delay = call_quietly(backoff, run.attempt)
        if delay is None:
            delay = exponential_backoff(run.attempt)
        run.failure = failure
        delay = min(max(delay - waited, 0), time_left)
        self._settle(run, Outcome("retry", math.ceil(delay * 1000), error=failure.error))

    def _fail(self, run: Run, failure: Failure) -> None:
        run.failure = failure
        outcome = Outcome(
            "fail",
            error=failure.error,
            # The arguments are in the record already.
            failure=msgspec.json.encode(msgspec.structs.replace(failure, args={})).decode(),
            text=searchable_text(run.queue, failure, run.meta),
            group=f"{run.queue} {failure.job} {failure.error_type}",
            hook=bool(run.definition and run.definition.hook and not run.state.subject),
        )
        self._settle(run, outcome)

    def _settle(self, run: Run, outcome: Outcome) -> None:
        if outcome.action != "unknown" and not run.is_silent:
            error = run.failure.error if run.failure else ""
            attempt = Attempt(run.attempt, run.state.started, run.runtime, outcome.action, error)
            outcome.run = msgspec.json.encode(attempt).decode()
        run.outcome = outcome
        run.settlement = run.raw_id, b"", pack(outcome)

    def _describe(
        self,
        run: Run,
        cause: Cause,
        error_type: str,
        message: str | None,
        error: BaseException | None = None,
    ) -> Failure:
        trace = ""
        if error is not None:
            report = traceback.TracebackException.from_exception(error)
            report.stack[:] = [f for f in report.stack if "/qworker/runner/" not in f.filename]
            trace = printable(shorten(run.scrub("".join(report.format())), _LONGEST_TRACEBACK))
            message = message or f"{error_type}: {report}".removesuffix(": ")
        return Failure(
            job_id=run.id,
            job=run.definition.name
            if run.definition
            else one_line(run.name, 200).replace(" ", "_"),
            args=run.record.raw_args(),
            cause=cause,
            error_type=one_line(error_type, 100),
            error=one_line(run.scrub(message or error_type)),
            traceback=trace,
            attempts=run.attempt,
        )


def _lone_signal(error: BaseException) -> BaseException:
    """A task group wraps whatever its tasks raise."""
    inner = error
    while isinstance(inner, BaseExceptionGroup) and len(inner.exceptions) == 1:
        inner = inner.exceptions[0]
    return inner if isinstance(inner, Interrupted | Release | Fail) else error
