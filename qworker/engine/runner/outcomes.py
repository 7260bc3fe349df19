"""The ways in which a run can end. Each run has exactly one, and `policy.py` acts on it."""

import traceback
from typing import Any

from msgspec import Struct

from qworker.engine.runner.run import Run
from qworker.status import Cause, Failure
from qworker.store.format.steps import Suspension
from qworker.util.text import one_line, printable, shorten

_LONGEST_TRACEBACK = 20_000


class Returned(Struct):
    value: Any


class Erred(Struct):
    """It raised, timed out, crashed, or could not be read."""

    failure: Failure
    is_final: bool = False  # another try cannot help
    waited: float = 0  # the seconds of its backoff that have passed already


class Released(Struct):
    """It asked to be run again later."""

    milliseconds: int
    hold: str | None  # a gate to close for as long


class Waiting(Struct):
    """One of its steps has to wait."""

    waits: Suspension


class Stopped(Struct):
    """It made way for a stop, a restart or a cancel."""

    was_started: bool = True


class Unknown(Struct):
    """This runner lacks the code for it."""

    failure: Failure


Outcome = Returned | Erred | Released | Waiting | Stopped | Unknown


def describe_failure(
    run: Run, cause: Cause, error_type: str, message: str | None, error: BaseException | None = None
) -> Failure:
    trace = ""
    if error is not None:
        trace, text = _traceback_of(error)
        trace = printable(shorten(run.scrub(trace), _LONGEST_TRACEBACK))
        message = message or f"{error_type}: {text}".removesuffix(": ")
    unknown_name = one_line(run.record.name, 200).replace(" ", "_")
    return Failure(
        job_id=run.id,
        job=run.definition.name if run.definition else unknown_name,
        args=run.record.raw_args(),
        cause=cause,
        error_type=one_line(error_type, 100),
        error=one_line(run.scrub(message or error_type)),
        traceback=trace,
        attempts=run.state.attempts,
    )


def is_runners(filename: str) -> bool:
    return "/qworker/engine/runner/" in filename


def _traceback_of(error: BaseException) -> tuple[str, str]:
    """The traceback without the runner's frames, and the message."""
    try:
        report = traceback.TracebackException.from_exception(error)
    except Exception:
        # It or its cause raises when asked for an attribute, so a plain one stands in.
        plain = type(type(error).__name__, (Exception,), {"__module__": type(error).__module__})
        report = traceback.TracebackException(plain, plain(str(error)), error.__traceback__)
    report.stack[:] = [f for f in report.stack if not is_runners(f.filename)]
    return "".join(report.format()), str(report)
