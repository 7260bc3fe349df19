"""Whatever dispatch accepts arrives as the declared type, with nothing lost."""

import collections
import dataclasses
import datetime as dt
import enum
import math
import types
import typing
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import msgspec
import numpy as np
import pydantic
from hypothesis import given, settings
from hypothesis import strategies as st

from qworker.errors import InvalidArguments
from qworker.util.marks import without_marks
from tests.values.carrying import carried, stored


class Colour(enum.Enum):
    RED = "red"
    ONE = 1


class Level(enum.IntEnum):
    LOW = 1


class Name(str):
    pass


@dataclasses.dataclass
class Box:
    count: int
    content: Any = None


@attrs.define(slots=False)
class Crate:
    count: int
    content: Any = None


class Model(pydantic.BaseModel):
    when: dt.date
    content: Any = None


RECORDS = (Box, Crate, Model)
MARKS = ("$type", "$value", "$zone", "$pairs", "$hidden", "$as", "$defaulted")
zones = st.sampled_from(
    (None, dt.UTC, dt.timezone(dt.timedelta(hours=-7)), ZoneInfo("Europe/Berlin"))
)
words = st.text(max_size=8) | st.sampled_from(MARKS)

# What the docs promise to carry: an annotation, and its values.
SUPPORTED = {
    int: st.integers() | st.sampled_from((2**63, -(2**64), 10**30)),
    float: st.floats(allow_nan=False, allow_infinity=False),
    str: words,
    bool: st.booleans(),
    bytes: st.binary(max_size=8),
    UUID: st.uuids(),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False),
    dt.datetime: st.datetimes(timezones=zones),
    dt.date: st.dates(),
    dt.timedelta: st.timedeltas(),
    Path: st.sampled_from((Path("/a/b"), Path("é f"), Path())),
    Level: st.just(Level.LOW),
    Colour: st.sampled_from(Colour),
    Box: st.builds(Box, st.integers()),
    Crate: st.builds(Crate, st.integers()),
    Model: st.builds(Model, when=st.dates()),
}
# Values of other types, which it promises to convert.
STAND_INS = {
    int: st.sampled_from((True, Level.LOW, np.int8(3), np.uint64(2**64 - 1))),
    float: st.integers(-(2**53), 2**53) | st.sampled_from((np.float32(0.1), np.int16(2))),
    str: st.sampled_from((Name("a"), Colour.RED, np.str_("b"))),
    bool: st.just(np.bool_(False)),
    bytes: st.just(bytearray(b"a")),
    Decimal: st.integers(),
    Level: st.just(1),
    Colour: st.sampled_from(("red", 1)),
}
awkward = st.one_of(
    *SUPPORTED.values(),
    *STAND_INS.values(),
    st.sampled_from((None, math.nan, math.inf, -0.0, "\ud800", 1j, np.float64("nan"))),
    st.sampled_from((Decimal("NaN"), Decimal("1.10"), "1", "2020-01-01", 1, 1.0, True)),
)
KEYS = (int, str, bool, float, UUID, Level, dt.date)
hashable = st.one_of(*(SUPPORTED[kind] for kind in KEYS))
anything = st.recursive(
    awkward,
    lambda inner: st.one_of(
        st.lists(inner, max_size=2),
        st.tuples(inner),
        st.sets(hashable, max_size=2),
        st.dictionaries(hashable, inner, max_size=2),
        st.dictionaries(words, inner, max_size=2).map(collections.OrderedDict),
        st.builds(Box, inner, inner),
        st.builds(Crate, inner, inner),
        st.builds(Model, when=st.dates(), content=inner),
    ),
    max_leaves=4,
)


def annotated_values(leaves):
    """Pairs of an annotation, at any depth, and a strategy for its values."""

    def containers(pair, key):
        kind, values = pair
        return st.sampled_from(
            [
                (list[kind], st.lists(values, max_size=2)),
                (tuple[kind, int], st.tuples(values, st.integers())),
                (dict[key, kind], st.dictionaries(SUPPORTED[key], values, max_size=2)),
                (kind | None, st.none() | values),
            ]
        )

    def deeper(inner):
        unions = st.builds(lambda a, b: (a[0] | b[0], a[1] | b[1]), inner, inner)
        return unions | st.tuples(inner, st.sampled_from(KEYS)).flatmap(lambda p: containers(*p))

    sets = [(set[kind], st.sets(SUPPORTED[kind], max_size=2)) for kind in KEYS]
    return st.recursive(st.sampled_from([*leaves.items(), *sets]), deeper, max_leaves=4)


supported, convertible = annotated_values(SUPPORTED), annotated_values(STAND_INS)


def shape(value):
    """Equal for two values only if they, and all their parts, are equal and of one type."""
    if isinstance(value, list | tuple):
        return type(value), [shape(item) for item in value]
    if isinstance(value, set):
        return set, {item: shape(item) for item in value}
    if isinstance(value, dict):
        return dict, {key: (shape(key), shape(item)) for key, item in value.items()}
    if isinstance(value, RECORDS):
        return type(value), shape(vars(value))
    return type(value), meaning(value)


def meaning(value):
    """What a value says, whatever holds it. Two are equal only if nothing was lost."""
    if isinstance(value, enum.Enum):
        return meaning(value.value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        return [meaning(item) for item in value]
    if isinstance(value, set):
        return set(map(meaning, value))
    if isinstance(value, Mapping):
        return {meaning(key): meaning(item) for key, item in value.items()}
    if isinstance(value, RECORDS):
        return type(value), meaning(vars(value))
    if isinstance(value, dt.datetime):
        return value.isoformat(), getattr(value.tzinfo, "key", None)
    return value


def is_of(annotation, value):
    kind, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind in (typing.Union, types.UnionType):
        return any(is_of(part, value) for part in parts)
    if kind is Any or type(value) is not kind:
        # No float holds a larger int.
        return kind is Any or (kind is float and type(value) is int and abs(value) > 2**53)
    if kind is dict:
        return all(is_of(tuple[parts], entry) for entry in value.items())
    if kind is tuple:
        return len(parts) == len(value) and all(map(is_of, parts, value, strict=True))
    if kind in (Box, Crate):
        return is_of(int, value.count)
    return not parts or all(is_of(parts[0], item) for item in value)


@given(supported, st.data())
@settings(max_examples=300)
def test_a_value_of_a_supported_type_arrives_unchanged(pair, data):
    value = data.draw(pair[1])
    assert shape(carried(pair[0], value)) == shape(value)


@given(supported, st.data())
@settings(max_examples=200)
def test_a_model_keeps_a_supported_value_that_it_does_not_declare(pair, data):
    model = Model(when=dt.date.min, content=data.draw(pair[1]))
    assert shape(carried(Model, model)) == shape(model)


@given(convertible, st.data())
@settings(max_examples=200)
def test_a_stand_in_arrives_as_the_declared_type(pair, data):
    value = data.draw(pair[1])
    arrived = carried(pair[0], value)
    assert is_of(pair[0], arrived) and meaning(arrived) == meaning(value)


@given(supported.map(lambda pair: pair[0]) | st.sampled_from((Any, *RECORDS)), anything)
@settings(max_examples=600)
def test_any_value_arrives_with_nothing_lost_or_is_refused(annotation, value):
    try:
        arrived = carried(annotation, value)
    except InvalidArguments as error:
        assert "'value'" in str(error)
    else:
        assert is_of(annotation, arrived) and meaning(arrived) == meaning(value)
        # As commands and pages show it.
        msgspec.json.encode(without_marks(msgspec.json.decode(stored(annotation, value))))
