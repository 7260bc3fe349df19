"""One trace from a dispatch to its runs, by OpenTelemetry's conventions for messaging."""

import contextlib
import traceback
from collections.abc import Iterator

from qworker.app import App, Integration
from qworker.errors import MissingExtra
from qworker.jobs.context import JobContext
from qworker.jobs.control import is_no_error
from qworker.version import __version__

try:
    from opentelemetry import context, propagate, trace
except ImportError as error:
    raise MissingExtra("opentelemetry", error) from error


class OpenTelemetry(Integration):
    """Without `tracer_provider` it uses the global one, which may be set later."""

    def __init__(self, tracer_provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("qworker", __version__, tracer_provider)

    def attach(self, app: App) -> None:
        app.middleware.insert(0, self._traced)

    def headers(self, job_id: str, job: str, queue: str) -> dict[str, str]:
        headers: dict[str, str] = {}
        # Not `send`: the job may go later, in bulk or on a commit.
        with self._tracer.start_as_current_span(
            f"create {queue}",
            kind=trace.SpanKind.PRODUCER,
            attributes=_attributes("create", job_id, job, queue),
        ):
            propagate.inject(headers)
        return headers

    @contextlib.contextmanager
    def _traced(self, job: JobContext) -> Iterator[None]:
        origin = propagate.extract(job.headers)
        creation = trace.get_current_span(origin).get_span_context()
        attributes = _attributes("process", job.id, job.name, job.queue)
        attributes |= {"qworker.job.attempt": job.attempt, "qworker.job.is_hook": job.is_hook}
        with contextlib.ExitStack() as stack:
            # Attached, not only named as the parent, so that the job sees the baggage.
            stack.callback(context.detach, context.attach(origin))
            span = stack.enter_context(
                self._tracer.start_as_current_span(
                    f"process {job.queue}",
                    kind=trace.SpanKind.CONSUMER,
                    attributes=attributes,
                    links=[trace.Link(creation)] if creation.is_valid else [],
                    # The SDK would miss timeouts, count a Release, and show redacted values.
                    record_exception=False,
                    set_status_on_exception=False,
                )
            )
            try:
                yield
            except BaseException as error:
                if not is_no_error(error):
                    _record(span, job, error)
                raise


def _attributes(operation: str, job_id: str, job: str, queue: str) -> dict[str, str | int]:
    return {
        # The conventions renamed the first to the second, and backends know one or the other.
        "messaging.system": "qworker",
        "messaging.system.name": "qworker",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
        "messaging.message.id": job_id,
        "qworker.job.name": job,
    }


def _record(span: trace.Span, job: JobContext, error: BaseException) -> None:
    report = traceback.TracebackException.from_exception(error)
    kind = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    message = job.scrub(str(report))
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, message)
    span.add_event(
        "exception",
        {
            "exception.type": kind,
            "exception.message": message,
            "exception.stacktrace": job.scrub("".join(report.format())),
        },
    )
