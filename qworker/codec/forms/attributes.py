"""Stores what an object holds besides its fields."""

import contextlib
import contextvars
import functools
import re
import zlib
from collections.abc import Iterable
from typing import Any

from msgspec.json import encode as to_json

from qworker.codec.fields import field_names, fields_of
from qworker.codec.forms.form import Form, Misfit
from qworker.util.marks import ATTRIBUTES, HIDDEN, is_hidden

# Where attrs keeps a hash, which is good for one process only.
CACHED_HASH = "_attrs_cached_hash"
_DEEPEST_STATE = 4

# The objects whose fields are being written, from the outermost.
enclosing: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("enclosing", default=())


def write_attributes(instance: Any, form: Form, fields: Iterable[str] = ()) -> dict[str, Any]:
    """Of one that cannot be stored, such as a lock, only a fingerprint is noted. The class has to
    make it anew and alike, or else the trial at dispatch finds that it differs.

    `fields` names any that count as attributes too."""
    attributes = _other_attributes(instance) | {name: getattr(instance, name) for name in fields}
    levels = {id(each): level for level, each in enumerate(enclosing.get())}
    stored, remade = {}, {}
    for name, value in attributes.items():
        # Such as its parent, which would otherwise be gone through again for each child.
        if id(value) in levels:
            remade[name] = f"enclosing {levels[id(value)]}"
            continue
        if not _leads_to(instance, value):
            with contextlib.suppress(Misfit):
                stored[name] = form.write(value, True)
        if name not in stored:
            remade[name] = _fingerprint(value)
    return {ATTRIBUTES: {HIDDEN: {"stored": stored, "remade": remade}}} if attributes else {}


def restore_attributes(instance: Any, data: dict[str, Any], form: Form) -> None:
    made = _other_attributes(instance)
    for name, item in stored_attributes(data).items():
        # One that the class has made alike stays, since it may point into the fields.
        with contextlib.suppress(KeyError, Misfit, RecursionError):
            if to_json(form.write(made[name], True)) == to_json(item):
                continue
        if name in getattr(type(instance), "__private_attributes__", ()):
            instance.__pydantic_private__[name] = form.read(item)
        else:
            object.__setattr__(instance, name, form.read(item))


def stored_attributes(data: dict[str, Any]) -> dict[str, Any]:
    return _part(data, "stored")


def remade_attributes(data: dict[str, Any]) -> dict[str, Any]:
    return _part(data, "remade")


def _part(data: dict[str, Any], name: str) -> dict[str, Any]:
    held = data.get(ATTRIBUTES)
    return held[HIDDEN][name] if held and is_hidden(held) else {}


def _other_attributes(instance: Any) -> dict[str, Any]:
    """Those that are neither fields, nor caches that fill themselves, nor Python's own."""
    kind: type = type(instance)
    public = {
        name: value
        for name, value in getattr(instance, "__dict__", {}).items()
        if name not in (field_names(kind) or ())
        and not name.startswith(("__", CACHED_HASH))
        and type(getattr(kind, name, None)).__name__ != functools.cached_property.__name__
    }
    return public | (getattr(instance, "__pydantic_private__", None) or {})


def _leads_to(target: Any, start: Any) -> bool:
    """As a child's `parent` leads to the child, which JSON cannot say."""
    seen, waiting = set(), [start]
    while waiting and (value := waiting.pop()) is not target:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict | list | tuple | set | frozenset):
            waiting += value.values() if isinstance(value, dict) else value
        elif (fields := fields_of(value)) is not None:
            waiting += (fields | _other_attributes(value)).values()
    return value is target


def _fingerprint(value: Any) -> str:
    text = re.sub(r"0x[0-9a-f]+", "", _state_of(value, _DEEPEST_STATE))
    return f"{type(value).__name__} {zlib.crc32(text.encode(errors='replace')):x}"


def _state_of(value: Any, depth: int) -> str:
    """Its text and, where that gives only an address, the text of what it holds."""
    text = repr(value)
    if not depth or " at 0x" not in text or callable(value):
        return text
    held = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", {})
    parts = held.values() if isinstance(held, dict) else held
    return text + "".join(_state_of(part, depth - 1) for part in parts)
