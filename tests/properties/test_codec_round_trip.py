"""An argument arrives equal and of the same type, or dispatch refuses it."""

import dataclasses
import datetime as dt
import enum
import math
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from hypothesis import given, settings
from hypothesis import strategies as st

from qworker.errors import InvalidArguments
from qworker.jobs.signature import Signature


class Colour(enum.Enum):
    RED = "red"
    ONE = 1


class Level(enum.IntEnum):
    LOW = 1


class Name(str):
    pass


@dataclasses.dataclass(frozen=True)
class Box:
    count: int
    content: Any = None


class Model(pydantic.BaseModel):
    when: dt.date
    content: Any = None


zones = st.sampled_from((None, dt.UTC, dt.timezone(dt.timedelta(hours=-7))))

# What the docs promise to carry: an annotation, and its values.
SUPPORTED = {
    int: st.integers() | st.sampled_from((2**63, -(2**64), 10**30)),
    float: st.floats(allow_nan=False, allow_infinity=False),
    str: st.text(max_size=8),
    bool: st.booleans(),
    bytes: st.binary(max_size=8),
    UUID: st.uuids(),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False),
    dt.datetime: st.datetimes(timezones=zones),
    dt.date: st.dates(),
    dt.timedelta: st.timedeltas(),
    Path: st.sampled_from((Path("/a/b"), Path("é f"), Path())),
    Level: st.just(Level.LOW),
    Box: st.builds(Box, st.integers()),
    Model: st.builds(Model, when=st.dates()),
}
awkward = st.one_of(
    *SUPPORTED.values(),
    st.sampled_from((None, math.nan, math.inf, -0.0, "\ud800", Name("a"), bytearray(b"a"), 1j)),
    st.sampled_from((*Colour, Decimal("NaN"), Decimal("1.10"), "1", "2020-01-01", 1, 1.0, True)),
    st.datetimes(timezones=st.just(ZoneInfo("Europe/Berlin"))),
)
hashable = st.one_of(*(SUPPORTED[kind] for kind in (int, str, bool, float, UUID, Level)))
anything = st.recursive(
    awkward,
    lambda inner: st.one_of(
        st.lists(inner, max_size=2),
        st.tuples(inner),
        st.sets(hashable, max_size=2),
        st.dictionaries(hashable, inner, max_size=2),
        st.builds(Box, inner, inner),
        st.builds(Model, when=st.dates(), content=inner),
    ),
    max_leaves=4,
)


def _containers(inner):
    def wrap(pair):
        kind, values = pair
        return st.sampled_from(
            [
                (list[kind], st.lists(values, max_size=2)),
                (tuple[kind, int], st.tuples(values, st.integers())),
                (dict[str, kind], st.dictionaries(st.text(max_size=2), values, max_size=2)),
                (dict[int, kind], st.dictionaries(st.integers(-9, 9), values, max_size=2)),
                (kind | None, st.none() | values),
            ]
        )

    return inner.flatmap(wrap)


sets = [(set[kind], st.sets(SUPPORTED[kind], max_size=2)) for kind in (int, str, UUID)]
supported = st.recursive(st.sampled_from([*SUPPORTED.items(), *sets]), _containers, max_leaves=3)
unions = st.tuples(supported, supported).map(lambda p: (p[0][0] | p[1][0], p[0][1] | p[1][1]))


def carried(annotation, value):
    def job(argument): ...

    job.__annotations__ = {"argument": annotation}
    signature = Signature(job, "job")
    payload = signature.encode({"argument": value}, 2**20)
    assert b"\n" not in payload, "it would end the record's line"
    try:
        return signature.decode(payload)["argument"]
    except InvalidArguments as error:
        raise AssertionError("it was accepted, and cannot be read") from error


def shape(value):
    """Equal for two values only if they, and all their parts, are equal and of one type."""
    if isinstance(value, list | tuple):
        return type(value), [shape(item) for item in value]
    if isinstance(value, set):
        return set, {item: shape(item) for item in value}
    if isinstance(value, dict):
        return dict, {key: (shape(key), shape(item)) for key, item in value.items()}
    if isinstance(value, Box | Model):
        return type(value), shape(vars(value))
    return type(value), value


@given(supported, st.data())
@settings(max_examples=200)
def test_a_value_of_a_supported_type_arrives_unchanged(pair, data):
    value = data.draw(pair[1])
    assert shape(carried(pair[0], value)) == shape(value)


@given(supported | unions | st.sampled_from([(Any, anything), (Colour, anything)]), st.data())
@settings(max_examples=400)
def test_any_value_arrives_unchanged_or_is_refused(pair, data):
    value = data.draw(pair[1] | anything)
    try:
        arrived = carried(pair[0], value)
    except InvalidArguments as error:
        assert "'argument'" in str(error)
    else:
        assert shape(arrived) == shape(value)
