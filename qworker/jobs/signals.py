"""Sending a signal: a named value for one job, which takes it with `receive`."""

from typing import Any

import msgspec

from qworker.codec import Codec
from qworker.codec.described_values import decode_described, encode_described
from qworker.codec.lookup import codec_of_type
from qworker.codec.references import annotation_for
from qworker.codec.typed_text import read_typed_signal
from qworker.coordination.templates import bounded
from qworker.errors import ConfigError, JobError, QworkerError
from qworker.status import Status
from qworker.store.format.steps import MOST_STEPS, Step, StepKind, field_of
from qworker.store.operations.jobs import LookAtJob
from qworker.store.operations.request import Operation
from qworker.store.operations.steps import Delivered, ReadStep, SendSignal

_WHY_ENDED = {
    Status.FAILED: "has failed, so it takes no signal; retry it first",
    Status.UNKNOWN: "is unknown, so it takes no signal: it has ended, or it still waits for a "
    "commit or in the outbox, or that is not the whole id of a single job",
}


def checked_step_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise ConfigError(
            "a step or signal takes its name first, as a string that is not empty, "
            f"not {'an empty one' if isinstance(name, str) else f'a {type(name).__name__}'}"
        )
    return bounded(name.strip())


def read_signal(name: str, data: bytes, is_text: bool, expected: Codec) -> Any:
    """Raises InvalidArguments if it does not fit."""
    if is_text:
        return read_typed_signal(expected, msgspec.json.decode(data), f"the signal {name!r}")
    return decode_described(data, expected, f"the signal {name!r}")


def send_signal(
    job_id: str, name: str, value: Any, limit: int, *, is_text: bool = False
) -> Operation[bool]:
    """With `is_text`, the value is as a person has typed it."""
    name = checked_step_name(name)
    field = field_of(StepKind.RECEIVE, name)
    data = encode_described(value, f"the signal {name!r}", limit)
    # If the job has asked for it, and this process knows the type, the sender gets any error.
    asked = yield from ReadStep(job_id, field)
    expected = codec_of_type(annotation_for(asked.expects if asked else None))
    read_signal(name, data, is_text, expected)
    delivered = yield from SendSignal(job_id, field, Step(is_text=is_text), data)
    if delivered is Delivered.FULL:
        raise QworkerError(
            f"job {job_id} has {MOST_STEPS:,} steps and signals, so it takes only those that it "
            "waits for"
        )
    if delivered is Delivered.ENDED:
        status = (yield from LookAtJob(job_id)).status
        reason = _WHY_ENDED.get(status, f"has ended as {status}, so it takes no signal")
        raise JobError(f"job {job_id} {reason}", status)
    return delivered is Delivered.TAKEN
