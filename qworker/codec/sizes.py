"""Refuses a value that is too large before it is encoded.

A value that holds one list many times over is small in memory, and can be endless as JSON.
"""

import gc
from operator import length_hint
from typing import Any

from qworker.codec.changes import fields_of
from qworker.errors import InvalidArguments

_BASES: tuple[Any, ...] = (str, bytes, list, tuple, dict, set, frozenset)
_BUILT_IN = frozenset({int, float, bool, type(None), *_BASES})


def too_large(what: str, size: int, limit: int, *, is_exact: bool = True) -> InvalidArguments:
    return InvalidArguments(
        f"{what} would take {'' if is_exact else 'at least '}{size:,} bytes, over the limit of "
        f"{limit:,}; store the data elsewhere and pass its id, or raise App(max_payload=...)"
    )


def least_size(value: Any, limit: int, most_depth: int) -> int:
    """A byte for each character and item. It stops counting once that is over `limit`.

    It takes a whole level of nesting at a time, so that the loops run in C.
    """
    size, level = 0, [value]
    # A class's fields are a level of their own, as they are in JSON.
    for _ in range(most_depth + 2):
        if not _BUILT_IN.issuperset(map(type, level)):
            ids = list(map(id, level))
            distinct = dict(zip(ids, level, strict=True))
            contents = {key: _contents(each) for key, each in distinct.items()}
            level = list(map(contents.__getitem__, ids))
        size += sum(map(length_hint, level))
        if size > limit or not (level := gc.get_referents(*level)):
            return size
    raise RecursionError


def _contents(value: Any) -> Any:
    """What JSON would hold of an object, as a built-in value."""
    if type(value) in _BUILT_IN:
        return value
    if isinstance(value, _BASES):
        return next(base(value) for base in _BASES if isinstance(value, base))
    return None if isinstance(value, type) else fields_of(value)
