"""Says why a value is refused, and what to do about it."""

import datetime
import decimal
import enum
import uuid
from collections.abc import Iterator, Mapping, MappingView
from pathlib import PurePath
from typing import Any

from qworker.codec.fields import fields_of
from qworker.codec.stand_ins import is_instance_of

_AS_TEXT = (bytes, uuid.UUID, decimal.Decimal, PurePath)
_TIMES = (datetime.date, datetime.time, datetime.timedelta)
_AS_LIST = (tuple, set, frozenset)
_PLAIN = (str, int, float, list, dict, type(None))


def why_refused(value: Any, expected: str | None, unread: str = "") -> str:
    """`expected` is None if there is no annotation. `unread` says why one cannot be read."""
    kind = type(value)
    name = "None" if value is None else kind.__name__
    start = "is None" if value is None else f"is of type {name}"
    if fix := _fix_for_unstorable(value):
        return f"{start}, which cannot be stored; {fix}"
    if expected:
        if issubclass(kind, _PLAIN) and not hasattr(value, "_fields"):
            name = "None" if value is None else _base_of(kind).__name__
        return (
            f"{start}, where {expected} is expected; convert it, "
            f"or make the annotation {expected} | {name}"
        )
    if issubclass(kind, (*_AS_TEXT, *_TIMES)):
        start += " and would arrive as str"
    elif issubclass(kind, _AS_LIST):
        start += " and would arrive as list"
    else:
        start += " and would arrive without its class"
    if unread:
        return (
            f"{start}; its annotation cannot be read at run time ({unread}), so define or import "
            "that at the top of the module"
        )
    return f"{start}; annotate it as {name} (within a dict, by a TypedDict), or convert it"


def _base_of(kind: type) -> type:
    is_own = kind is bool or issubclass(kind, enum.Enum)
    return kind if is_own else next(base for base in _PLAIN if issubclass(kind, base))


def _fix_for_unstorable(value: Any) -> str | None:
    """None if the right annotation would let the value through."""
    kind = type(value)
    if is_instance_of(value, "django.db.models", "QuerySet"):
        return 'pass list(rows.values_list("pk", flat=True)), and load the rows in the job'
    if is_instance_of(value, "django.db.models", "Model") or hasattr(kind, "__mapper__"):
        return "pass its primary key, annotated as such, and load the row in the job"
    if is_instance_of(value, "numpy", "ndarray"):
        return "pass array.tolist(), annotated as a list"
    if issubclass(kind, Iterator | MappingView | range):
        return "pass a list, annotated as one"
    if issubclass(kind, (*_AS_TEXT, *_TIMES, *_AS_LIST, *_PLAIN, enum.Enum)):
        return None
    if issubclass(kind, Mapping):
        return "pass a dict, annotated as one"
    if hasattr(kind, "__get_pydantic_core_schema__") or fields_of(value) is not None:
        return None
    return "pass an id, plain values or a dataclass, annotated as such"
