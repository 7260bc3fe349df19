"""Reports failed jobs to Sentry, also those that timed out or took their process with them."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from qworker.app import App, Integration
from qworker.errors import MissingExtra
from qworker.events import JobFailed, JobRetrying
from qworker.jobs.context import JobContext, current_job
from qworker.jobs.control import is_no_error
from qworker.jobs.log_records import is_logging_failure
from qworker.status import Failure

try:
    import sentry_sdk
    from sentry_sdk.scope import add_global_event_processor, use_isolation_scope
    from sentry_sdk.utils import current_stacktrace, safe_repr
except ImportError as error:
    raise MissingExtra("sentry", error) from error

# Listeners run after the middleware has ended, in the job's context, and find its scope here.
_job_scope: contextvars.ContextVar[sentry_sdk.Scope] = contextvars.ContextVar("qworker_sentry")

# Sentry's own values, which a short secret could match by chance.
_NEVER_SCRUBBED = {"event_id", "trace_id", "span_id", "parent_span_id", "timestamp", "lineno"}


class Sentry(Integration):
    """With `retries`, an attempt that will be tried again is reported too, as a warning."""

    def __init__(self, *, retries: bool = False) -> None:
        self._retries = retries

    def attach(self, app: App) -> None:
        app.middleware.insert(0, _isolated)
        _ignore_logged_failures()
        app.on(JobFailed)(_report)
        if self._retries:
            app.on(JobRetrying)(_report)

    def headers(self, job_id: str, job: str, queue: str) -> dict[str, str]:
        if not sentry_sdk.is_initialized():
            return {}
        # Not under `baggage`, which OpenTelemetry writes.
        headers = {
            "sentry-trace": sentry_sdk.get_traceparent(),
            "sentry-baggage": sentry_sdk.get_baggage(),
        }
        return {name: value for name, value in headers.items() if value}


@functools.cache
def _ignore_logged_failures() -> None:
    """Sentry's own integrations would report a failure again, from its log record."""
    add_global_event_processor(
        lambda event, hint: None if "log_record" in hint and is_logging_failure.get() else event
    )


@contextlib.contextmanager
def _isolated(job: JobContext) -> Iterator[None]:
    with sentry_sdk.isolation_scope() as scope:
        _set_up(scope, job, job.id, job.name, job.queue, job.attempt)
        headers = job.headers
        sentry_sdk.continue_trace(headers | {"baggage": headers.get("sentry-baggage", "")})
        _job_scope.set(scope)
        try:
            yield
        except BaseException as error:
            # No event tells of a hook's failure.
            if job.is_hook and not is_no_error(error):
                sentry_sdk.capture_exception(error, tags={"qworker.hook": "true"})
            raise


def _set_up(
    scope: sentry_sdk.Scope, job: JobContext, job_id: str, name: str, queue: str, attempt: int
) -> None:
    scope.clear_breadcrumbs()
    scope.set_new_propagation_context()
    scope.set_transaction_name(name, "task")
    scope.set_tag("qworker.job", name)
    scope.set_tag("qworker.queue", queue)
    scope.set_context("qworker", {"id": job_id, "attempt": attempt, "tags": job.tags})
    scope.add_event_processor(functools.partial(_hide_secrets, job))


def _report(event: JobFailed | JobRetrying) -> None:
    failure = event.failure
    job_scope = _job_scope.get(None)
    if not job_scope:
        job_scope = sentry_sdk.get_isolation_scope().fork()
        _set_up(job_scope, current_job(), event.job_id, event.job, event.queue, failure.attempts)
    with use_isolation_scope(job_scope), sentry_sdk.new_scope() as scope:
        scope.set_level("error" if isinstance(event, JobFailed) else "warning")
        scope.set_tag("qworker.cause", failure.cause)
        scope.add_event_processor(functools.partial(_describe, failure))
        if event.exception:
            sentry_sdk.capture_exception(event.exception)
        else:
            sentry_sdk.capture_event({"exception": {"values": [{}]}})


def _describe(failure: Failure, event: Any, _: object) -> Any:
    raised = event["exception"]["values"][-1]
    raised["mechanism"] = raised.get("mechanism", {}) | {"type": "qworker", "handled": False}
    if failure.cause != "exception":
        # Where it happened to be stopped is no reason for a new issue.
        event["fingerprint"] = ["qworker", failure.job, failure.error_type]
        raised.update(type=failure.error_type, value=failure.error, module="qworker")
    return event


def _hide_secrets(job: JobContext, event: Any, _: object) -> Any:
    is_bare = not event.keys() & {"exception", "stacktrace", "threads", "type"}
    if is_bare and sentry_sdk.get_client().options["attach_stacktrace"]:
        # Sentry would add this after the last processor, with every variable in it.
        event["threads"] = {"values": [{"stacktrace": current_stacktrace(), "current": True}]}
    for section in ("exception", "threads"):
        for value in event.get(section, {}).get("values", ()):
            for frame in (value.get("stacktrace") or {}).get("frames", ()):
                # A variable may hold a secret cut short or encoded, where no search finds it.
                # The runner's variables hold other jobs' arguments and results.
                if job.has_secrets or is_bare or (frame.get("module") or "").startswith("qworker."):
                    frame.pop("vars", None)
    return _scrubbed(job, event) if job.has_secrets else event


def _scrubbed(job: JobContext, value: Any, parents: tuple[int, ...] = ()) -> Any:
    if id(value) in parents:
        return "<cyclic>"
    inner = functools.partial(_scrubbed, job, parents=(*parents, id(value)))
    if isinstance(value, Mapping):
        return {inner(str(k)): v if k in _NEVER_SCRUBBED else inner(v) for k, v in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [inner(item) for item in value]
    text = value if isinstance(value, str) else safe_repr(value)
    clean = job.scrub(text)
    return value if clean == text else clean
