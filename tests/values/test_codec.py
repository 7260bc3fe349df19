"""Arguments arrive with nothing lost, or dispatch refuses them."""

import dataclasses
import enum
import math
import uuid
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
import pytest

from qworker import App, InvalidArguments, JobError
from qworker.admin import failed
from qworker.codec import Codec


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Line:
    sku: str
    price: Decimal


@dataclasses.dataclass
class Gift(Line):
    pass


class Order(pydantic.BaseModel):
    id: UUID
    lines: list[Line]
    at: datetime = pydantic.Field(alias="placedAt")


class Point(NamedTuple):
    x: int
    y: int


class Options(TypedDict):
    a: int
    b: date


def job_taking(app, annotation, seen=None):
    def job(value):
        seen.append(value)
        if len(seen) < 3:
            raise ValueError
        return value

    job.__annotations__ = {"value": annotation, "return": annotation}
    return app.job(job, tries=2, backoff=5)


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (int, 2**63),
        (Any, -(10**40)),
        (Any, []),
        (Any, {}),
        (Any, {"a": [1, 1.0, None, True, "\n\x00é"]}),
        (Any, nested(100)),
        (dict[int, int], {1: 2}),
        (UUID, uuid4()),
        (Decimal, Decimal("1.10")),
        (datetime, datetime(2027, 1, 31, 1, 2, 3, 4)),
        (datetime, datetime(2027, 1, 31, tzinfo=UTC)),
        (datetime, datetime(2027, 1, 31, tzinfo=ZoneInfo("Asia/Jakarta"))),
        (timedelta, timedelta(days=1, microseconds=1)),
        (Path, Path("/tmp/a b")),
        (Path | None, None),
        (bytes, b"\x00\xff"),
        (tuple[int, str], (1, "a")),
        (set[int], {1, 2}),
        (frozenset[UUID], frozenset({uuid4()})),
        (float, 2**53 + 1),
        (list[float] | None, [1.0, 2.5]),
        (Colour, Colour.RED),
        (Literal["a"], "a"),
        (Point, Point(1, 2)),
        (Options, {"b": date(2027, 1, 1), "a": 1}),
        (Line, Line("a", Decimal(1))),
        (Order, Order(id=uuid4(), lines=[Line("a", Decimal(1))], placedAt=datetime.now(UTC))),
        (str | UUID, uuid4()),
        (str | UUID, str(uuid4())),
        (str | Path, Path("a")),
        (list[int] | list[str], [1]),
        (Annotated[Line | Gift, "note"], Gift("a", Decimal(1))),
        (Iterable[UUID], [uuid4()]),
        (Line | Gift, Gift("a", Decimal(1))),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_value_survives_a_delay_a_retry_and_the_failed_list(app, queue, annotation, value):
    seen = []
    handle = job_taking(app, annotation, seen).using(delay=5).dispatch(value)
    for _ in range(2):
        queue.travel(6)
        queue.drain(raise_errors=False)
    assert failed.retry(app.store, [[handle.id]]).retried == 1
    queue.drain()
    for arrived in [*seen, handle.result(0)]:
        assert (arrived, type(arrived)) == (value, type(value))
    assert len(seen) == 3


circular = []
circular.append(circular)


@pytest.mark.parametrize(
    ("annotation", "value", "words"),
    [
        (float, math.nan, "is nan, a float that JSON cannot hold"),
        (Any, [math.inf], r"\[0\] is inf"),
        (Any, {1: 2}, "has a key that is of type int"),
        (Any, {"a": (1, 2)}, r"\['a'\] is of type tuple and would arrive as list"),
        (Any, uuid4(), "annotate it"),
        (Any, object(), "cannot be stored"),
        (int, "1", "is of type str, where int is expected"),
        (bool, 1, "is of type int, where bool is expected"),
        (str, "\ud800", "surrogate"),
        (Any, Colour.RED, "annotate it as Colour"),
        (Line, Gift("a", Decimal(1)), r"make the annotation Line \| Gift"),
        (list[Line], [Line("a", 0.1)], r"\[0\].price is of type float"),
        (Any, nested(101), "nested more than 100"),
        (Any, nested(100_000), "nested more than 100"),
        (Any, circular, "contains itself"),
        ("OnlyForTypeCheckers", Line("a", Decimal(1)), "cannot be read at run time"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_value_that_would_change_is_refused_by_name(annotation, value, words):
    with pytest.raises(InvalidArguments, match=words) as caught:
        job_taking(App("unreachable"), annotation).dispatch(value)
    assert "argument 'value'" in str(caught.value)


def test_an_oversized_payload_is_refused_with_the_fix():
    with pytest.raises(InvalidArguments, match=r"50,000,012 bytes.*max_payload"):
        job_taking(App("unreachable"), str).dispatch("x" * 50_000_000)


def test_every_kind_of_parameter_arrives(app, queue):
    @app.job
    def job(a: int, /, b: date, *rest: UUID, self: int = 3, **more: Decimal) -> str:
        return repr((a, b, rest, self, more))

    call = (1, date(2027, 1, 1), uuid4()), {"x": Decimal(1), "self": 4}
    handle = job.dispatch(*call[0], **call[1])
    queue.drain()
    assert handle.result(0) == job(*call[0], **call[1])


@pytest.mark.parametrize(
    ("args", "kwargs", "words"),
    [
        ((), {}, "missing a required argument: 'report_id'"),
        ((1, 2), {}, "too many"),
        ((1,), {"report_id": 1}, "multiple values"),
        ((), {"reportid": 1}, "Did you mean 'report_id'"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(app, args, kwargs, words):
    @app.job
    def report(report_id: int): ...

    with pytest.raises(InvalidArguments, match=words):
        report.dispatch(*args, **kwargs)


def test_one_bad_call_keeps_a_whole_bulk_from_being_sent(app):
    job = job_taking(app, int)
    with pytest.raises(InvalidArguments):
        app.dispatch_many(job.call(n if n < 2000 else "x") for n in range(2001))
    assert app.total_size() == 0


def test_a_result_that_cannot_be_stored_does_not_fail_the_job(app, queue):
    handle = app.job(lambda: object(), name="odd").dispatch()
    queue.drain()
    assert handle.status() == "succeeded"
    with pytest.raises(JobError, match="succeeded, but the result"):
        handle.result(0)


class Patch(pydantic.BaseModel):
    name: str | None = None
    email: str | None = None
    id: UUID = pydantic.Field(default_factory=uuid4)
    children: list["Patch"] = []


def test_a_model_remembers_which_fields_were_set():
    patch, codec = Patch(name="a", children=[Patch(email=None)]), Codec(list[Patch])
    [back] = codec.decode(codec.encode([patch], "it", 1000))
    assert back == patch
    assert back.model_dump(exclude_unset=True) == {"name": "a", "children": [{"email": None}]}


def test_a_models_refusal_does_not_quote_the_input():
    with pytest.raises(ValueError, match="Patch refuses id") as caught:
        Codec(Patch).decode(b'{"id": "sk_live_SECRET"}')
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("fold", [0, 1])
def test_a_time_in_the_hour_that_repeats_keeps_its_instant(fold):
    moment = datetime(2026, 10, 25, 2, 30, fold=fold, tzinfo=ZoneInfo("Europe/Paris"))
    codec = Codec(datetime)
    assert codec.decode(codec.encode(moment, "it", 1000)).timestamp() == moment.timestamp()


def test_the_tag_of_a_unions_member_counts_towards_the_limit():
    codec = Codec(str | uuid.UUID)
    size = len(codec.encode("x" * 100, "it", 1000))
    assert size > 102 and len(codec.encode("x" * 100, "it", size)) == size
    with pytest.raises(InvalidArguments, match="over the limit"):
        codec.encode("x" * 100, "it", size - 1)
