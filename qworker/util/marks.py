"""Marks: keys of stored JSON that start with `$`, and hold what plain JSON cannot say."""

from typing import Any

import msgspec

from qworker.util import text

# Each of these four stands beside VALUE, and says how to read it.
TYPE = "$type"  # as this member of a union
ZONE = "$zone"  # in this time zone
CLASS = "$class"  # as this class, which no annotation names
AS = "$as"  # by this rule, since a model's field holds what its annotation does not describe
VALUE = "$value"

# Each of these two stands alone.
PAIRS = "$pairs"  # a dict whose keys cannot be JSON's keys
HIDDEN = "$hidden"  # a value that is never shown

# These stand among the fields of an object.
DEFAULTED = "$defaulted"  # the fields of a pydantic model that were not set
ATTRIBUTES = "$attributes"  # what it holds besides its fields
SOURCE = "$source"  # pydantic's own JSON of the fields that only its validators can rebuild

# Every mark begins with these bytes.
MARK = b'"$'
# JSON that lacks these bytes has no mark, unless it holds a pydantic model.
MARK_START = b'{"$'


def is_marked(data: Any, mark: str) -> bool:
    """Whether it is a VALUE with that mark beside it."""
    return type(data) is dict and len(data) == 2 and type(data.get(mark)) is str and VALUE in data


def is_hidden(data: Any) -> bool:
    return type(data) is dict and data.keys() == {HIDDEN}


def decode_without_marks(stored: bytes, *, reveal: bool = False) -> Any:
    data = msgspec.json.decode(stored)
    # Most JSON has none, and is spared a walk in Python.
    return without_marks(data, reveal=reveal) if MARK in stored else data


def without_marks(data: Any, *, reveal: bool = False) -> Any:
    """Plain JSON, for people and for code that does not know the annotations."""
    if type(data) is list:
        return [without_marks(item, reveal=reveal) for item in data]
    if type(data) is not dict:
        return data
    if is_hidden(data):
        return without_marks(data[HIDDEN], reveal=True) if reveal else text.HIDDEN
    if data.keys() == {PAIRS}:
        return without_marks(data[PAIRS], reveal=reveal)
    if any(is_marked(data, mark) for mark in (TYPE, ZONE, CLASS, AS)):
        return without_marks(data[VALUE], reveal=reveal)
    left_out = [DEFAULTED, SOURCE] if DEFAULTED in data else []
    left_out += [] if reveal else [ATTRIBUTES]
    return {k: without_marks(v, reveal=reveal) for k, v in data.items() if k not in left_out}
