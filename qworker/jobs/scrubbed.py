"""Copies of values and exceptions that show none of a job's secrets, for log handlers."""

import traceback
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, TracebackType
from typing import Any

from qworker.util.text import HIDDEN

Scrub = Callable[[str], str]

# A value that contains itself has no end.
_DEEPEST = 8


def without_secrets(value: Any, scrub: Scrub, depth: int = 0) -> Any:
    """Containers keep their shape. Any other object whose text has a secret becomes that text."""
    if isinstance(value, str):
        return value if (clean := scrub(value)) == value else clean
    if isinstance(value, type):
        return value
    if isinstance(value, bytes | bytearray):
        return scrub(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, BaseException):
        return _exception_like(value, scrub, {})
    if isinstance(value, TracebackType):
        return _without_variables(value)
    if type(value) is dict and depth < _DEEPEST:
        return {key: without_secrets(item, scrub, depth + 1) for key, item in value.items()}
    if type(value) in (list, tuple) and depth < _DEEPEST:
        return type(value)(without_secrets(item, scrub, depth + 1) for item in value)
    for text in (text_of(value, repr), text_of(value, str)):
        if (clean := scrub(text)) != text:
            return clean
    return value


def text_of(value: object, show: Callable[[object], str]) -> str:
    try:
        return show(value)
    except Exception:
        return HIDDEN


def _exception_like(
    error: BaseException, scrub: Scrub, made: dict[int, BaseException]
) -> BaseException:
    """It has the same name, message and causes, and no attribute that could hold a secret."""
    if id(error) in made:
        return made[id(error)]
    kind = type(error)
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    if isinstance(error, BaseExceptionGroup):
        members = [_exception_like(each, scrub, made) for each in error.exceptions]
        copy: Exception = type(kind.__name__, (ExceptionGroup,), names)(
            scrub(error.message), members
        )
    else:
        copy = type(kind.__name__, (Exception,), names)(scrub(text_of(error, str)))
    made[id(error)] = copy
    for link in ("__cause__", "__context__"):
        if (earlier := getattr(error, link)) is not None:
            setattr(copy, link, _exception_like(earlier, scrub, made))
    copy.__suppress_context__ = error.__suppress_context__
    for note in getattr(error, "__notes__", ()):
        copy.add_note(scrub(text_of(note, str)))
    copy.__traceback__ = _without_variables(error.__traceback__)
    return copy


def _without_variables(trace: TracebackType | None) -> TracebackType | None:
    """A variable may hold a secret cut short or encoded, where no search finds it."""
    copy = None
    for frame, line in reversed(list(traceback.walk_tb(trace))):
        # Its first instruction is on that line, and marks no columns.
        copy = TracebackType(copy, _frame_like(frame, line or 0), 0, line or 0)
    return copy


def _frame_like(frame: FrameType, line: int) -> FrameType:
    code = _blank.__code__.replace(
        co_filename=frame.f_code.co_filename, co_name=frame.f_code.co_name, co_firstlineno=line
    )
    # A generator's frame has no caller, through which a handler could reach real variables.
    blank: FrameType = FunctionType(code, {"__name__": frame.f_globals.get("__name__")})().gi_frame
    return blank


def _blank() -> Iterator[None]:
    yield
