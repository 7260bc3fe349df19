"""The four kinds of step: a function's call, a sleep, a signal and a child.

Each is an operation, so that JobContext can offer it to sync and async code alike.
"""

import contextvars
import math
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

import msgspec

from qworker.codec import Codec
from qworker.codec.lookup import codec_of_type
from qworker.codec.references import reference_to
from qworker.codec.signals import decode_signal
from qworker.errors import ConfigError, InvalidArguments, JobError, QworkerError, SignalTimeout
from qworker.jobs.branches import Branches
from qworker.jobs.control import Interrupted, Suspended
from qworker.jobs.family import Child, Parent, keys_held_by
from qworker.jobs.journal import Journal
from qworker.jobs.running import Host, RunningJob
from qworker.jobs.signals import checked_step_name
from qworker.status import Failure, Status
from qworker.store.format.states import Summary
from qworker.store.format.steps import Adoption, Raised, Step, StepKind, StepStatus, field_of
from qworker.store.operations.jobs import Advice, LookAtJob
from qworker.store.operations.request import Invoke, Operation
from qworker.store.operations.results import fetch_passed_on
from qworker.store.operations.steps import AwaitStep, SaveStep, value_of
from qworker.util.durations import Duration, human, milliseconds
from qworker.util.text import one_line

# The job in one of whose step functions the code is.
inside_step_of: contextvars.ContextVar[RunningJob | None] = contextvars.ContextVar(
    "qworker_step", default=None
)


class _Reached(NamedTuple):
    name: str
    field: str
    number: int  # these two as in Step
    label: str | None
    stored: Step | None


class Steps:
    """Those of one run."""

    def __init__(self, job: RunningJob, app: Host) -> None:
        self._job, self._app = job, app
        self._journal = job.journal = job.journal or Journal()
        self._branches = Branches(job)

    def run[T](self, step: Operation[T]) -> T:
        try:
            return self._app.store.run(step)
        except (Suspended, Interrupted) as ending:
            self._journal.note_ending(ending)
            raise

    async def arun[T](self, step: Operation[T]) -> T:
        try:
            with self._branches.in_step():
                return await self._app.store.arun(step)
        except (Suspended, Interrupted) as ending:
            # Now, since another branch's ending may cancel this one.
            if isinstance(ending, Interrupted):
                self._journal.note_ending(ending)
            await self._branches.park()
            self._journal.note_ending(ending)
            raise

    def call(self, name: str, codec: Codec, function: Callable[[], Any]) -> Operation[Any]:
        at = self._reach(StepKind.STEP, name)
        if step := at.stored:
            data = yield from self._value_of(at, step)
        else:
            try:
                step, data = yield from self._do(at, codec, function)
            except BaseException:
                self._journal.free(at.name)
                raise
        if step.status is StepStatus.FAILED:
            raise self._journal.final(InvalidArguments(data.decode()), at.field)
        try:
            # Also in the run that has made it, so that every run sees the same.
            return codec.decode(data)
        except msgspec.ValidationError as error:
            problem = (
                f"the stored result of the step {at.name!r} no longer fits its function: {error}; "
                "restore the annotation, or rename the step to run it again"
            )
            raise self._journal.final(InvalidArguments(problem)) from None

    def sleep(self, name: str, length: Duration | datetime) -> Operation[None]:
        at = self._reach(StepKind.SLEEP, name)
        yield from self._wait(at, _timer(length, "the time to sleep"), listens=False)

    def receive(self, name: str, kind: Any, timeout: Duration | datetime | None) -> Operation[Any]:
        at, codec = self._reach(StepKind.RECEIVE, name), codec_of_type(kind)
        wanted = Step() if timeout is None else _timer(timeout, "timeout")
        wanted.expects = reference_to(kind)
        step = yield from self._wait(at, wanted, listens=True)
        if step.status is StepStatus.ELAPSED:
            waited = human(max(step.ended - step.started, 0) / 1000)
            error = SignalTimeout(f"the signal {at.name!r} did not come within {waited}")
            raise self._journal.final(error, at.field)
        data = yield from self._value_of(at, step)
        try:
            return decode_signal(data, codec, f"the signal {at.name!r}")
        except InvalidArguments as misfit:
            advice = "If the job has failed for this, send another, and then retry the job"
            raise self._journal.final(InvalidArguments(f"{misfit}. {advice}"), at.field) from None

    def child[R](self, name: str, child: Child[R]) -> Operation[R]:
        at = self._reach(StepKind.CHILD, name)
        if not (step := at.stored):
            yield from self._start(at, child)
        if not (step and (step.status or step.raised)):
            self._suspend(None, listens=True)
        assert step.child
        if step.status is not StepStatus.SUCCEEDED and not step.raised:
            step = yield from self._ask(at, Step())
        if step.raised:
            error = yield from _error_of(at.name, step.child or "", step.raised)
            raise self._journal.passing(error, at.field)
        if not step.status:
            self._suspend(None, listens=True)
        [summary] = yield from fetch_passed_on([Summary.passed_on(step.value.encode())])
        return child.result_for_parent(step.child or "", summary)

    def _reach(self, kind: StepKind, given: str) -> _Reached:
        job, name = self._job, checked_step_name(given)
        if job.has_ended:
            raise QworkerError(f"the step {name!r} was reached after its job's function had ended")
        if self._journal.ending:
            raise self._journal.ending
        field, shown = field_of(kind, name), job.scrub(given)
        label = None if shown == given else checked_step_name(shown)
        stored = self._journal.reach(field, name)
        return _Reached(name, field, self._journal.size, label, stored)

    def _begin(self, at: _Reached) -> Operation[None]:
        """Before anything new is done."""
        if self._job.interrupted:
            raise Interrupted
        yield from self._check_no_transaction(at)

    def _check_no_transaction(self, at: _Reached) -> Operation[None]:
        if (yield from self._app.dispatcher.is_in_transaction()):
            raise QworkerError(
                f"a database transaction is open at the step {at.name!r}, and its rollback would "
                "not undo that step; begin and commit it inside a step's function"
            )

    def _do(
        self, at: _Reached, codec: Codec, function: Callable[[], Any]
    ) -> Operation[tuple[Step, bytes]]:
        job, step = self._job, Step(StepStatus.SUCCEEDED, number=at.number, label=at.label)
        yield from self._begin(at)
        step.started = self._now()
        inside_step_of.set(job)
        try:
            result = yield Invoke(function)
        finally:
            inside_step_of.set(None)
        step.ended = self._now()
        yield from self._check_no_transaction(at)
        try:
            data = codec.encode(result, "its result", self._app.dispatcher.max_payload)
        except InvalidArguments as error:
            # Stored all the same, or each further try would do the work again.
            problem = job.scrub(f"the step {at.name!r} has run, but {error}")
            step.status, data = StepStatus.FAILED, one_line(problem, 2000).encode()
        request = SaveStep(job.id, at.field, step, data, lease=job.state.lease)
        if (yield from request) is not Advice.GO_ON:
            job.interrupt()
        if job.interrupted:
            raise Interrupted
        return step, data

    def _wait(self, at: _Reached, wanted: Step, listens: bool) -> Operation[Step]:
        step, state = at.stored, self._job.state
        if not (step and step.started):
            yield from self._begin(at)
            wanted.number, wanted.label = at.number, at.label
            step = yield from self._ask(at, wanted)
        elif not step.status and step.due and step.due <= max(state.started, state.alarm):
            step = yield from self._ask(at, wanted)
        if not step.status:
            self._suspend(step.due, listens)
        return step

    def _ask(self, at: _Reached, wanted: Step) -> Operation[Step]:
        step = yield from AwaitStep(self._job.id, self._job.state.lease, at.field, wanted)
        if not step:
            self._job.interrupt()
            raise Interrupted
        return step

    def _start(self, at: _Reached, child: Child[Any]) -> Operation[None]:
        job = self._job
        held = dict.fromkeys((*job.record.meta.held_keys, *keys_held_by(job.state.spec)))
        adoption = Adoption(
            job.id, job.state.lease, at.field, Step(number=at.number, label=at.label)
        )
        try:
            yield from self._begin(at)
            yield from child.start_for(Parent(self._app.store, adoption, tuple(held)))
        except BaseException:
            self._journal.free(at.name)
            raise

    def _now(self) -> float:
        """Redis's time, near enough for a timeline."""
        return self._job.state.started + (time.monotonic() - self._job.began) * 1000

    def _suspend(self, due: float | None, listens: bool) -> NoReturn:
        self._journal.note_wait(due, listens)
        raise Suspended

    def _value_of(self, at: _Reached, step: Step) -> Operation[bytes]:
        if (data := (yield from value_of(step))) is None:
            problem = f"the large value of the step {at.name!r} is no longer in Redis"
            raise self._journal.final(QworkerError(f"{problem}; see that Redis evicts nothing"))
        return data


def _timer(length: Duration | datetime, what: str) -> Step:
    if not isinstance(length, datetime):
        return Step(span=milliseconds(length, what))
    if length.utcoffset() is None:
        raise ConfigError(f"{what} needs a time zone, as datetime.now(UTC) has: {length!r}")
    return Step(due=max(math.ceil(length.timestamp() * 1000), 1))


def _error_of(name: str, child_id: str, raised: Raised) -> Operation[JobError]:
    child = f"the child {name!r} ({child_id})"
    if raised.status is not StepStatus.FAILED:
        reason = (
            raised.status is StepStatus.DROPPED and Summary.decode(raised.value.encode()).problem
        )
        text = f"{child} was {raised.status}{f': {reason}' if reason else ''}"
        return JobError(text, Status(raised.status))
    if not raised.value:
        return JobError(f"{child} failed", Status.FAILED)
    failure = msgspec.json.decode(raised.value, type=Failure)
    # The failed list also has its traceback.
    listed = (yield from LookAtJob(failure.job_id)).failure
    failure = listed if listed and listed.error == failure.error else failure
    return JobError(f"{child} failed: {failure.error}", Status.FAILED, failure)
