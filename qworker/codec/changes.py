"""Finds where a value differs, in content or type, from what its trip through JSON gave back."""

import dataclasses
import functools
import marshal
import reprlib
from datetime import datetime
from typing import Any

import msgspec

from qworker.codec.models import is_model


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass, msgspec struct or pydantic model."""
    kind: type = type(value)
    if (names := _dataclass_fields(kind)) is not None:
        return {name: getattr(value, name) for name in names}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return dict(value) if is_model(value) else None


@functools.lru_cache(maxsize=1024)
def _dataclass_fields(kind: type) -> list[str] | None:
    return (
        [field.name for field in dataclasses.fields(kind)]
        if dataclasses.is_dataclass(kind)
        else None
    )


def first_change(sent: Any, back: Any, path: str = "") -> str | None:
    kind = type(sent)
    if kind is not type(back):
        if kind is float and back is None:
            return f"{path} is {sent}, which JSON cannot hold"
        return f"{path} is of type {kind.__name__} and would arrive as {type(back).__name__}"
    if kind in (list, dict, tuple) and _same_builtins(sent, back):
        return None
    if isinstance(sent, set | frozenset) and sent == back:
        twins = {item: item for item in back}
        pairs = [(path + " has a member that", item, twins[item]) for item in sent]
    elif isinstance(sent, list | tuple) and len(sent) == len(back):
        pairs = [(f"{path}[{i}]", item, back[i]) for i, item in enumerate(sent)]
    elif isinstance(sent, dict) and len(sent) == len(back):
        # A TypedDict's keys may come back in another order.
        twins = {key: key for key in back}
        pairs = []
        for key, in_place in zip(sent, back, strict=True):
            twin = twins.get(key, in_place)
            pairs.append((path + " has a key that", key, twin))
            pairs.append((f"{path}[{reprlib.repr(key)}]", sent[key], back[twin]))
    elif (fields := fields_of(sent)) is not None:
        fields |= getattr(sent, "__pydantic_private__", None) or {}
        pairs = [(f"{path}.{n}", item, getattr(back, n, None)) for n, item in fields.items()]
    elif hasattr(sent, "get_secret_value"):
        return f"{path} is a secret that pydantic does not write out (use a str, and `redact`)"
    else:
        # In the hour that repeats each autumn, `==` between zones is always false.
        is_same = sent.isoformat() == back.isoformat() if kind is datetime else sent == back
        return None if is_same else f"{path} would arrive with another value"
    return next(filter(None, (first_change(a, b, where) for where, a, b in pairs)), None)


def _same_builtins(sent: Any, back: Any) -> bool:
    """Compares types and values at C speed. Nothing is ever loaded from these bytes."""
    try:
        return marshal.dumps(sent, 2) == marshal.dumps(back, 2)
    except ValueError:
        return False
