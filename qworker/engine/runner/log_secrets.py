"""Hides a job's secrets in what log libraries write elsewhere than to the console, as to files.

None of them has a hook that the app's own configuration would not replace, so each is wrapped.
"""

import sys
from collections.abc import Callable
from typing import Any

from qworker.jobs.running import NO_JOB, running
from qworker.jobs.stand_ins import Scrub, without_secrets


def hide_secrets_from_loggers() -> None:
    """For the libraries that the app has imported."""
    _wrap("logging", "Handler", "format", _scrub_result)
    _wrap("structlog._base", "BoundLoggerBase", "_process_event", _scrub_result)
    _wrap("loguru._handler", "Handler", "emit", _scrub_loguru_record)
    _wrap("rich.traceback", "Traceback", "extract", _leave_out_variables)


def _wrap(module: str, owner: str, name: str, with_secrets: Callable[..., Any]) -> None:
    """In a job that has secrets, `with_secrets` is called in place of the method."""
    kind: Any = getattr(sys.modules.get(module), owner, None)
    if not (method := kind and vars(kind).get(name)):
        return
    plain = getattr(method, "__func__", method)

    def call(*args: Any, **keywords: Any) -> Any:
        job = running.get(NO_JOB)
        if job.record.meta.redact:
            return with_secrets(job.scrub, plain, *args, **keywords)
        return plain(*args, **keywords)

    setattr(kind, name, classmethod(call) if isinstance(method, classmethod) else call)


def _scrub_result(scrub: Scrub, plain: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    return without_secrets(plain(*args, **keywords), scrub)


def _scrub_loguru_record(
    scrub: Scrub, emit: Callable[..., Any], handler: Any, record: dict[str, Any], *rest: Any
) -> Any:
    parts = {name: record[name] for name in ("message", "template", "extra") if name in record}
    record = record | without_secrets(parts, scrub)
    if raised := record["exception"]:
        record["exception"] = type(raised)(*without_secrets(tuple(raised), scrub))
    return emit(handler, record, *rest)


def _leave_out_variables(
    _: Scrub, extract: Callable[..., Any], /, *args: Any, **keywords: Any
) -> Any:
    """structlog has rich show them, cut short and wrapped, where no search finds a secret."""
    return extract(*args, **keywords | {"show_locals": False})
