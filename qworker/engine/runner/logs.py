"""Brings a job's own logging and prints into the worker's output."""

import io
import logging
import sys
import threading
from typing import Any, TextIO

from qworker.app import App
from qworker.engine.output import Output
from qworker.jobs.running import NO_JOB, RunningJob, running


class _Handler(logging.Handler):
    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output

    def emit(self, record: logging.LogRecord) -> None:
        try:
            job_id, message = getattr(record, "job_id", ""), record.getMessage()
            trace = record.exc_text or ""
            if record.exc_info:
                trace = logging.Formatter().formatException(record.exc_info)
            if not self._output.is_json:
                message = f"{record.name}{f' [{job_id}]' if job_id else ''}: {message}"
            self._output.write(
                record.levelno,
                "log" if self._output.is_json else record.levelname.lower(),
                message,
                trace,
                always=True,
                logger=record.name,
                **({"job_id": job_id} if job_id else {}),
            )
        except Exception:
            self.handleError(record)


class _Lines(io.TextIOBase):
    """Stands in for a stream whose lines must be wrapped in JSON, or scrubbed."""

    def __init__(self, stream: TextIO, name: str, output: Output) -> None:
        self._stream, self._name, self._output = stream, name, output
        self._partial = threading.local()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding

    def close(self) -> None:
        self.flush()

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, text: str) -> int:
        partial, job = self._partial, running.get(NO_JOB)
        # What one job left unfinished is not the next one's to label and scrub.
        if getattr(partial, "job", job).id != job.id:
            self.flush()
        partial.job = job
        *lines, partial.text = (getattr(partial, "text", "") + text).split("\n")
        for line in lines:
            self._emit(job, line, "\n")
        return len(text)

    def flush(self) -> None:
        if text := getattr(self._partial, "text", ""):
            self._partial.text = ""
            self._emit(self._partial.job, text, "")

    def _emit(self, job: RunningJob, line: str, ending: str) -> None:
        if self._output.is_json:
            fields = {"job_id": job.id} if job.id else {}
            self._output.write(logging.INFO, self._name, job.scrub(line), always=True, **fields)
        else:
            self._stream.write(job.scrub(line) + ending)
            self._stream.flush()


def capture_prints(output: Output) -> None:
    if not isinstance(sys.stdout, _Lines):
        sys.stdout = _Lines(sys.stdout, "stdout", output)
        sys.stderr = _Lines(sys.stderr, "stderr", output)


def capture_logging(app: App, output: Output) -> None:
    """Call it after the imports: an app that has set up its own handlers keeps them."""
    plain_handle = logging.Logger.handle

    def handle(logger: logging.Logger, record: logging.LogRecord) -> None:
        job = running.get(NO_JOB)
        record.__dict__.setdefault("job_id", job.id)
        if job.record.meta.redact:
            _scrub(record, job)
        plain_handle(logger, record)

    # A filter would miss other loggers' records, and a record factory that set `job_id`
    # would make the app's own `extra={"job_id": ...}` raise.
    logging.Logger.handle = handle  # type: ignore[method-assign, assignment]
    if any(definition.redact for definition in app.dispatcher.definitions.values()):
        capture_prints(output)
    if not logging.root.handlers:
        logging.root.addHandler(_Handler(output))
        if logging.root.level == logging.WARNING:
            logging.root.setLevel(output.level)


def _scrub(record: logging.LogRecord, job: RunningJob) -> None:
    try:
        message = record.getMessage()
    except (TypeError, ValueError):
        message = f"{record.msg} % {record.args}"
    record.msg, record.args = job.scrub(message), ()
    if record.exc_info:
        trace = logging.Formatter().formatException(record.exc_info)
        record.exc_text, record.exc_info = job.scrub(trace), None
