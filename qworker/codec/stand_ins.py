"""A stand-in holds a built-in value without being of its type, as Django's SafeString holds a str.

No library is imported here: if it has not been, none of its values can exist.
"""

import collections
import sys
from collections.abc import Mapping, MappingView, Set
from typing import Any

# Not `str(value)` and the like, which a subclass may have changed.
_COPIERS: dict[type, Any] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
    list: list,
}
# numpy's codes for booleans, integers, floats and text.
_PLAIN_DTYPES = "biufUS"


def is_instance_of(value: Any, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and issubclass(type(value), kind)


def built_in(value: Any) -> Any:
    """The value that it stands in for, or else itself."""
    kind = type(value)
    if kind is bool:
        return value
    if is_instance_of(value, "numpy", "generic"):
        item = value.item()
        # A time in nanoseconds becomes a bare number.
        return value if type(item) is int and value.dtype.kind not in _PLAIN_DTYPES else item
    for base, copy in _COPIERS.items():
        if issubclass(kind, base):
            return copy(value)
    if is_instance_of(value, "django.utils.functional", "Promise") and hasattr(value, "casefold"):
        return str.__str__(str(value))
    # Only `values` and `values_list` set `_fields`.
    if is_instance_of(value, "django.db.models", "QuerySet") and value._fields is not None:
        return list(value)
    return value


def items_of(value: Any, *, in_any_order: bool) -> list[Any] | None:
    """The items of a value that can be read again and again, as a generator cannot."""
    kind = type(value)
    if issubclass(kind, list | tuple | range | collections.deque | MappingView):
        return list(value)
    if issubclass(kind, Set):
        return list(value) if in_any_order else None
    if is_instance_of(value, "numpy", "ndarray"):
        value = value.tolist() if value.dtype.kind in f"{_PLAIN_DTYPES}O" else None
    return items if type(items := built_in(value)) is list else None


def has_repeated_keys(mapping: Mapping[Any, Any]) -> bool:
    """As a form's data and HTTP headers may."""
    if values_of := getattr(type(mapping), "getlist", None) or getattr(
        type(mapping), "get_list", None
    ):
        return any(len(values_of(mapping, key)) != 1 for key in mapping)
    return len(set(mapping)) != len(mapping)
