"""A value of another type than the declared one arrives as that, if nothing is lost."""

import collections
import dataclasses
import enum
import threading
import types
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import IPv4Address
from typing import Any, Generic, Literal, NewType, Self, TypedDict, TypeVar, Unpack
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import msgspec
import numpy as np
import pytest

from tests.values.carrying import assert_same, carried, refusal, signature_taking

BERLIN = ZoneInfo("Europe/Berlin")
T = TypeVar("T")


class Colour(enum.Enum):
    RED = "red"


class Size(enum.StrEnum):
    BIG = "big"


class Level(enum.IntEnum):
    LOW = 1


class Shouting(str):
    def __str__(self):
        return self.upper()


@dataclasses.dataclass
class Text:
    body: str


@dataclasses.dataclass
class Image:
    body: str


@dataclasses.dataclass
class Tuning:
    heat: float = 0
    limit: int = None
    parts: dict[str, list[Text | Image]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Page(Generic[T]):
    rows: list[T]


@dataclasses.dataclass
class Counted:
    words: list[str]
    count: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.count = len(self.words)


@dataclasses.dataclass
class Node:
    day: date
    children: list[Self]

    def __post_init__(self):
        for child in self.children:
            child.parent = self


class Span(timedelta):
    seconds = -1


@attrs.frozen(cache_hash=True)
class Price:
    cents: int = attrs.field(converter=lambda euros: euros * 100)
    _due: date | None = None


class Event(msgspec.Struct, tag=True, rename="camel"):
    starts_at: datetime


class Filter(TypedDict, total=False):
    since: date


CONVERTED = [
    (str, Shouting("a"), "a"),
    (str, Size.BIG, "big"),
    (str, Colour.RED, "red"),
    (int, Level.LOW, 1),
    (int, True, 1),
    (Colour, "red", Colour.RED),
    (Level, 1, Level.LOW),
    (Literal["big"], Size.BIG, "big"),
    (float, 1, 1.0),
    (float | None, 1, 1.0),
    (int | float, 1, 1),
    (list[float], [1, 2.5], [1.0, 2.5]),
    (timedelta, Span(hours=-2), timedelta(hours=-2)),
    (list[str], np.array(["a"], dtype=object), ["a"]),
    (Decimal, 5, Decimal(5)),
    (NewType("Id", int), 3, 3),
    (list[int], (1, 2), [1, 2]),
    (list[int], range(2), [0, 1]),
    (list[str], {"a": 1}.keys(), ["a"]),
    (Sequence[int], (1, 2), [1, 2]),
    (tuple[int, ...], [1, 2], (1, 2)),
    (dict[str, int], collections.defaultdict(int, a=1), {"a": 1}),
    (Mapping[str, int], types.MappingProxyType({"a": 1}), {"a": 1}),
    (Filter, collections.OrderedDict(since=date(2027, 1, 1)), {"since": date(2027, 1, 1)}),
    (Any, {"a": [Shouting("b"), Size.BIG, np.int64(1)]}, {"a": ["b", "big", 1]}),
    (int, np.int64(7), 7),
    (bool, np.bool_(True), True),
    (float, np.float32(0.5), 0.5),
    (float, np.float64(0.1), 0.1),
    (str, np.str_("a"), "a"),
    (list[list[float]], np.eye(2), [[1.0, 0.0], [0.0, 1.0]]),
    (Tuning, Tuning(), Tuning(heat=0.0)),
]


@pytest.mark.parametrize(("annotation", "value", "expected"), CONVERTED)
def test_a_value_arrives_as_the_declared_type(annotation, value, expected):
    assert_same(carried(annotation, value), expected)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[Text | Image], [Image("a"), Text("b")]),
        (Tuning, Tuning(1.0, 2, {"a": [Text("a"), Image("b")]})),
        (dict[str, UUID | str], {"a": UUID(int=1), "b": str(UUID(int=1))}),
        (dict[int | str, int], {1: 1, "1": 2}),
        (dict[tuple[int, int], str], {(1, 2): "a"}),
        (Page[date], Page([date(2027, 1, 1)])),
        (Counted, Counted(["a", "b"])),
        (Price, Price(3, date(2027, 1, 1))),
        (set[Price], {Price(3)}),
        (Node, Node(date.min, [Node(date.max, [])])),
        (list[IPv4Address | ZoneInfo], [IPv4Address("192.0.2.1"), BERLIN]),
        (Event, Event(datetime(2027, 1, 1, tzinfo=BERLIN))),
        (time, time(9, tzinfo=BERLIN)),
        (collections.Counter[str], collections.Counter("aab")),
        (dict[str, Any], {"$type": "int", "$value": {"$zone": "UTC", "$value": 1}}),
    ],
)
def test_a_value_of_the_declared_type_arrives_unchanged(annotation, value):
    assert_same(carried(annotation, value), value)


REFUSED = [
    (int, 1.5, "float, where int is expected; convert it, or make the annotation int | float"),
    (int, None, "is None, where int is expected; convert it, or make the annotation int | None"),
    (Decimal, 0.1, "make the annotation Decimal | float"),
    (UUID, str(UUID(int=1)), "make the annotation UUID | str"),
    (date, datetime(2027, 1, 1, 9), "make the annotation date | datetime"),
    (Text, Image("a"), "make the annotation Text | Image"),
    (Text, {"body": "a"}, "make the annotation Text | dict"),
]


@pytest.mark.parametrize(("annotation", "value", "words"), REFUSED)
def test_a_refusal_names_an_annotation_that_works(annotation, value, words):
    assert words in refusal(annotation, value)
    assert_same(carried(annotation | type(value), value), value)


@pytest.mark.parametrize(
    ("annotation", "value", "words"),
    [
        (dict, {"since": date(2027, 1, 1)}, "['since'] is of type date and would arrive as str"),
        (Colour, "blue", "no member of Colour has that value"),
        (list[int], {1, 2}, "make the annotation list[int] | set[...]"),
        (Span, Span(1), "annotate it as timedelta"),
        (list[str], ["\udc80"], "pass os.fsencode(text)"),
        (list[int], (n for n in range(2)), "is of type generator, which cannot be stored"),
        (list[float], np.array([np.nan]), "[0] is nan"),
        (int, np.timedelta64(1, "ns"), "is of type timedelta64"),
        (np.ndarray, np.eye(2), "pass array.tolist()"),
        (Filter, {"until": 1}, "has the key 'until', which Filter lacks"),
        (dict[str, int], {Colour.RED: 1, "red": 2}, "two keys that would arrive as one"),
    ],
)
def test_a_value_that_would_lose_something_is_refused(annotation, value, words):
    assert words in refusal(annotation, value)


def test_what_a_class_makes_for_itself_is_made_anew():
    @attrs.define
    class Guard:
        lock: Any = attrs.field(factory=threading.Lock, init=False, eq=False)

    @dataclasses.dataclass
    class Album:
        images: list[Image]
        guard: Guard

        def __post_init__(self):
            self.by_body = {image.body: image for image in self.images}
            self.pool = ThreadPoolExecutor()

    arrived = carried(Album, Album([Image("a")], Guard()))
    assert arrived.by_body["a"] is arrived.images[0]
    assert arrived.guard.lock.acquire(blocking=False) and type(arrived.pool) is ThreadPoolExecutor


def test_a_parent_is_not_gone_through_again_for_each_child(monkeypatch):
    looks = []
    monkeypatch.setattr(Node, "__repr__", lambda node: looks.append(node) or "Node")
    arrived = carried(Node, Node(date.min, [Node(date.max, []) for _ in range(50)]))
    assert all(child.parent is arrived for child in arrived.children) and not looks


def test_a_parameters_own_default_is_taken(app, queue):
    unset = object()

    @app.job
    def job(limit: int = None, since: date = unset) -> bool:  # noqa: RUF013
        return limit is None and since is unset

    handle = job.dispatch(None, unset)
    queue.drain()
    assert handle.result(0) is True


def test_arguments_results_and_cached_values_keep_their_zone(app, queue):
    @app.job
    def next_day(moment: datetime) -> datetime:
        return moment + timedelta(days=1)

    before_the_change = datetime(2027, 3, 27, 9, tzinfo=BERLIN)
    handle = next_day.dispatch(before_the_change)
    queue.drain()
    assert_same(handle.result(0), datetime(2027, 3, 28, 9, tzinfo=BERLIN))
    assert handle.result(0).utcoffset() == timedelta(hours=2)

    def compute() -> list[datetime]:
        return (before_the_change,)

    for _ in ("computed", "cached"):
        assert_same(app.cache.remember("moments", 60, compute), [before_the_change])


def test_a_time_that_a_clock_change_skips_is_not_moved():
    skipped = datetime(2027, 3, 28, 2, 30, tzinfo=BERLIN)
    assert_same(carried(datetime, skipped), skipped)


def test_a_result_arrives_as_the_declared_type(app, queue):
    @app.job
    def mean() -> dict[str, float]:
        return collections.defaultdict(float, {Size.BIG: np.mean([1, 2]), "none": 0})

    handle = mean.dispatch()
    queue.drain()
    assert_same(handle.result(0), {"big": 1.5, "none": 0.0})


def test_a_job_may_return_none_whatever_it_declares(app, queue):
    @app.job
    def skipped() -> int: ...

    handle = skipped.dispatch()
    queue.drain()
    assert handle.result(0) is None


def test_keywords_may_be_declared_by_a_typed_dict(app, queue):
    @app.job(unique=True)
    def job(moment: datetime, **where: Unpack[Filter]) -> date:
        return where["since"]

    handle = job.dispatch(datetime.min.replace(tzinfo=timezone(timedelta(hours=1))), since=date.max)
    queue.drain()
    assert handle.result(0) == date.max


def test_equal_values_are_one_unique_job(app, queue):
    @app.job(unique=True)
    def job(size: Size, amount: float, ids: set[str]): ...

    job.dispatch(Size.BIG, 1.0, set("abcdefgh"))
    assert job.dispatch("big", 1, set("hgfedcba")).duplicate


@pytest.mark.parametrize(
    ("annotation", "written", "expected"),
    [
        (Text | Image, b'{"$type":"Image","$value":{"body":"a"}}', Image("a")),
        (float, b"1", 1),
        (dict[int, str], b'{"1":"a"}', {1: "a"}),
        (datetime, b'"2027-01-01T09:00:00+01:00"', datetime.fromisoformat("2027-01-01T09:00+01")),
    ],
)
def test_what_format_1_stored_is_read(annotation, written, expected):
    assert_same(signature_taking(annotation).decode(b'{"value":%b}' % written)["value"], expected)
