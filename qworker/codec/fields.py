"""The values in an object of a class that declares its fields."""

import dataclasses
import functools
from typing import Any

import msgspec


def is_model(kind: type) -> bool:
    """Whether it is a class of pydantic models."""
    return hasattr(kind, "model_dump_json")


def fields_of(value: Any) -> dict[str, Any] | None:
    """For a dataclass, an attrs class, a msgspec struct or a pydantic model."""
    kind: type = type(value)
    if (names := field_names(kind)) is None:
        return None
    if is_model(kind):
        held: dict[str, Any] = vars(value)
        fields = held if len(held) == len(names) else {n: held[n] for n in names if n in held}
        return fields | (value.__pydantic_extra__ or {})
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def excluded_fields(kind: Any) -> list[str]:
    """Those that pydantic leaves out of what it writes, and so may be secret."""
    fields = kind.model_fields if is_model(kind) else getattr(kind, "__pydantic_fields__", {})
    return [name for name, info in fields.items() if info.exclude]


@functools.lru_cache(maxsize=1024)
def field_names(kind: Any) -> tuple[str, ...] | None:
    if is_model(kind):
        return tuple(kind.model_fields)
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    if hasattr(kind, "__attrs_attrs__"):
        return tuple(field.name for field in kind.__attrs_attrs__)
    return kind.__struct_fields__ if issubclass(kind, msgspec.Struct) else None
