"""`qworker dispatch` reads a value as it was typed, or refuses it."""

import dataclasses
from decimal import Decimal

import pydantic
import pytest

from qworker import InvalidArguments
from qworker.admin.values import read_values


class Customer(pydantic.BaseModel):
    name: str = ""


@dataclasses.dataclass
class Line:
    price: Decimal = Decimal(0)
    customer: Customer | None = None


@pytest.fixture
def read(app):
    @app.job
    def job(pin: pydantic.SecretStr = None, lines: list[Line] = ()): ...

    return lambda pair: read_values(app.dispatcher.definitions[job.name], (pair,))


@pytest.mark.parametrize("text", ["123456", "true", "1e5", " a "])
def test_a_secret_stays_text(read, text):
    assert read(f"pin={text}")["pin"].get_secret_value() == text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"prise": 5}', "has no field 'prise', only price, customer"),
        ('{"price": 12345678901234567.89}', "put a Decimal in quotes"),
    ],
)
def test_what_would_be_lost_is_refused(read, line, words):
    with pytest.raises(InvalidArguments, match=words):
        read(f"lines=[{line}]")


def test_an_object_is_read_by_its_fields(read):
    values = read('lines=[{"price": 9.5, "customer": {"name": "Ada"}}]')
    assert values == {"lines": [Line(Decimal("9.5"), Customer(name="Ada"))]}
