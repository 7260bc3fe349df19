"""An annotation that exists only for type checkers leaves only its own parameter untyped."""

import dataclasses
from datetime import date
from typing import NotRequired, TypedDict

import pytest

from qworker import InvalidArguments
from tests.values.carrying import carried

JOBS = """
    import dataclasses
    from datetime import date
    from typing import TYPE_CHECKING

    if TYPE_CHECKING:
        from nowhere import Customer

    @dataclasses.dataclass
    class Visit:
        day: date
        customer: {customer}

    @app.job
    def book(customer: {customer}, day: date, visit: Visit | None = None) -> date:
        note("booked", seen=repr((customer, day, visit)))
        return day

    @book.on_failure
    def gave_up(failure, customer: {customer}): ...
"""


@pytest.mark.parametrize("customer", ['"Customer"', "Customer"])
def test_the_other_parameters_keep_their_types(project, customer):
    jobs, day = project.define(JOBS.format(customer=customer)), date(2027, 1, 5)
    handle = jobs.book.dispatch({"id": 1}, day, jobs.Visit(day, 2))
    with pytest.raises(InvalidArguments, match=r"'customer'.*'Customer' is not defined"):
        jobs.book.dispatch(day, day)
    project.drain()
    assert project.journal("booked")[0]["seen"] == repr(({"id": 1}, day, jobs.Visit(day, 2)))
    assert handle.result(0) == day
    assert "book" in project.run("jobs").output


def test_a_field_that_cannot_be_read_keeps_its_qualifier():
    class Booking(TypedDict):
        customer: NotRequired[Customer]  # noqa: F821
        quoted: "NotRequired[Customer]"  # noqa: F821

    @dataclasses.dataclass
    class Visit:
        customer: dataclasses.InitVar[Customer]  # noqa: F821
        quoted: "dataclasses.InitVar[Customer]"  # noqa: F821

        def __post_init__(self, customer, quoted): ...

    assert carried(tuple[Booking, Visit], ({}, Visit(1, 1))) == ({}, Visit(2, 2))


def test_a_type_statement_may_contain_itself(project):
    jobs = project.define("""
        from datetime import date
        type Tree[T] = T | list[Tree[T]]

        @app.job
        def echo(tree: Tree[date]) -> Tree[date]:
            return tree
    """)
    tree = [date(2027, 1, 5), [[date(2027, 1, 6)]]]
    handle = jobs.echo.dispatch(tree)
    project.drain()
    assert handle.result(0) == tree
