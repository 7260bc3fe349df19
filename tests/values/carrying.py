"""Sends one value through a job's signature, as `dispatch` and a runner would."""

import pytest

from qworker import InvalidArguments
from qworker.jobs.signature import Signature


def signature_taking(annotation):
    def job(value): ...

    job.__annotations__ = {"value": annotation}
    return Signature(job, "job")


def stored(annotation, value):
    payload = signature_taking(annotation).encode({"value": value}, 2**20)
    assert b"\n" not in payload, "it would end the record's line"
    return payload


def carried(annotation, value):
    payload = stored(annotation, value)
    try:
        return signature_taking(annotation).decode(payload)["value"]
    except InvalidArguments as error:
        raise AssertionError("it was accepted, and cannot be read") from error


def refusal(annotation, value):
    with pytest.raises(InvalidArguments, match="argument 'value'") as caught:
        stored(annotation, value)
    return str(caught.value)


def assert_same(arrived, expected):
    """Their text tells 1 from 1.0 and True, and one time zone from another."""
    assert (arrived, type(arrived), repr(arrived)) == (expected, type(expected), repr(expected))
