"""Refuses a value that is too large before it is encoded.

A value that holds one list many times over is small in memory, and can be endless as JSON.
"""

import gc
from operator import length_hint
from typing import Any, NamedTuple

from qworker.codec.annotations import PLAIN_TYPES
from qworker.codec.changes import fields_of
from qworker.errors import InvalidArguments

_BASES: tuple[Any, ...] = (str, bytes, list, tuple, dict, set, frozenset)
_BUILT_IN = frozenset({int, float, bool, type(None), *_BASES})


def too_large(what: str, size: int, limit: int, *, is_exact: bool = True) -> InvalidArguments:
    return InvalidArguments(
        f"{what} would take {'' if is_exact else 'at least '}{size:,} bytes, over the limit of "
        f"{limit:,}; store the data elsewhere and pass its id, or raise App(max_payload=...)"
    )


class Survey(NamedTuple):
    least_size: int  # a byte for each character and item
    is_plain: bool  # it is made only of JSON's own types, and is not nested too deep


def survey(value: Any, limit: int, most_depth: int) -> Survey:
    """It stops counting once the size is over `limit`.

    It takes a whole level of nesting at a time, so that the loops run in C.
    """
    size, level, is_plain = 0, [value], True
    # A class's fields are a level of their own, as they are in JSON.
    for depth in range(most_depth + 2):
        kinds = set(map(type, level))
        is_plain = is_plain and kinds <= PLAIN_TYPES and depth < most_depth
        if not kinds <= _BUILT_IN:
            ids = list(map(id, level))
            distinct = dict(zip(ids, level, strict=True))
            contents = {key: _contents(each) for key, each in distinct.items()}
            level = list(map(contents.__getitem__, ids))
        size += sum(map(length_hint, level))
        if size > limit or not (level := gc.get_referents(*level)):
            return Survey(size, is_plain)
    raise RecursionError


def _contents(value: Any) -> Any:
    """What JSON would hold of an object, as a built-in value."""
    if type(value) in _BUILT_IN:
        return value
    if isinstance(value, _BASES):
        return next(base(value) for base in _BASES if isinstance(value, base))
    return None if isinstance(value, type) else fields_of(value)
