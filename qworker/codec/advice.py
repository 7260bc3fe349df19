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
    """`expected` is None if there is no annotation. `unread` says why one is of no use."""
    kind = type(value)
    start = "is None" if value is None else f"is of type {kind.__name__}"
    declarable = "None" if value is None else (storable_base(kind) or kind).__name__
    declarable += "[...]" if isinstance(value, set | frozenset) else ""
    if fix := _fix_for_unstorable(value):
        return f"{start}, which cannot be stored; {fix}"
    if expected:
        advice = f"{start}, where {expected} is expected; convert it"
        is_declared = declarable in expected.split(" | ")
        return (
            advice if is_declared else f"{advice}, or make the annotation {expected} | {declarable}"
        )
    if issubclass(kind, (*_AS_TEXT, *_TIMES)):
        start += " and would arrive as str"
    elif issubclass(kind, _AS_LIST):
        start += " and would arrive as list"
    else:
        start += " and would arrive without its class"
    if unread:
        return f"{start}; {unread}"
    return f"{start}; annotate it as {declarable} (within a dict, by a TypedDict), or convert it"


def storable_base(kind: type) -> type | None:
    """What to declare for a value of a built-in type, or of a subclass that has no form."""
    if issubclass(kind, enum.Enum | PurePath) or hasattr(kind, "_fields"):
        return None
    bases = (bool, *_PLAIN, *_AS_TEXT, datetime.datetime, *_TIMES, *_AS_LIST)
    return next((base for base in bases if issubclass(kind, base)), None)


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
    if kind.__module__ in ("ipaddress", "zoneinfo"):
        return None
    if hasattr(kind, "__get_pydantic_core_schema__") or fields_of(value) is not None:
        return None
    return "pass an id, plain values or a dataclass, annotated as such"
