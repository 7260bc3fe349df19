"""Sending a signal: a named value for one job, which takes it with `receive`."""

from typing import Any

from qworker.codec import Codec
from qworker.codec.lookup import codec_of_type
from qworker.codec.references import annotation_for
from qworker.codec.signals import decode_signal, encode_signal
from qworker.coordination.templates import bounded
from qworker.errors import ConfigError, JobError, QworkerError
from qworker.status import Status
from qworker.store.format.steps import MOST_STEPS, Step, StepKind, field_of
from qworker.store.operations.jobs import LookAtJob
from qworker.store.operations.request import Operation
from qworker.store.operations.steps import Delivered, ReadStep, SendSignal

_WHY_ENDED = {
    Status.FAILED: "has failed, so it takes no signal; retry it first",
    Status.UNKNOWN: "is unknown, so it takes no signal: it was never queued, it still waits for a "
    "commit or in the outbox, or it has ended",
}


def checked_step_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise ConfigError(
            "a step or signal takes its name first, as a string that is not empty, "
            f"not {'an empty one' if isinstance(name, str) else f'a {type(name).__name__}'}"
        )
    return bounded(name.strip())


def expected_by(job_id: str, name: str) -> Operation[Codec]:
    """For the signal's type, if the job has asked for it and this process knows that type."""
    step = yield from ReadStep(job_id, field_of(StepKind.RECEIVE, checked_step_name(name)))
    return codec_of_type(annotation_for(step.expects if step else None))


def send_signal(job_id: str, name: str, value: Any, limit: int) -> Operation[bool]:
    name = checked_step_name(name)
    what = f"the signal {name!r}"
    data = encode_signal(value, what, limit)
    decode_signal(data, (yield from expected_by(job_id, name)), what)
    delivered = yield from SendSignal(job_id, field_of(StepKind.RECEIVE, name), Step(), data)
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
