"""The four kinds of step: a function's call, a sleep, a signal and a child.

Each is an operation, so that JobContext can offer it to sync and async code alike.
"""

import contextvars
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

import msgspec

from qworker.codec import Codec
from qworker.codec.described_values import DESCRIBING, decode_described
from qworker.codec.lookup import codec_of_type
from qworker.codec.references import reference_to
from qworker.errors import ConfigError, InvalidArguments, QworkerError, SignalTimeout
from qworker.jobs.branches import Branches
from qworker.jobs.control import Interrupted, Suspended
from qworker.jobs.family import Child, Parent, child_error, keys_held_by
from qworker.jobs.journal import Journal
from qworker.jobs.running import Host, RunningJob
from qworker.jobs.signals import checked_step_name, read_signal
from qworker.store.format.states import Summary
from qworker.store.format.steps import Adoption, Ending, Step, StepKind, StepStatus, field_of
from qworker.store.operations.jobs import Advice
from qworker.store.operations.request import Invoke, Operation
from qworker.store.operations.results import fetch_passed_on
from qworker.store.operations.steps import AmendStep, AwaitStep, SaveStep, value_of
from qworker.util.durations import Duration, due_time, human, milliseconds
from qworker.util.marks import MARK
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
        except Exception as error:
            self._journal.note_error(error)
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
        except Exception as error:
            await self._branches.let_steps_end()
            self._journal.note_error(error)
            raise

    def call(self, name: str, codec: Codec, function: Callable[[], Any]) -> Operation[Any]:
        at = self._reach(StepKind.STEP, name)
        if (step := at.stored) and not self._is_reopened(step, StepStatus.FAILED):
            data = yield from self._value_of(at, step)
        else:
            try:
                step, data = yield from self._do(at, codec, function)
            except BaseException:
                self._journal.free(at.name)
                raise
        if step.status is StepStatus.FAILED:
            error = self._journal.final(InvalidArguments(data.decode()))
            raise self._ending_in(error, at, step, Ending(step.status))
        try:
            # Also in the run that has made it, so that every run sees the same.
            return decode_described(data, codec, "it") if step.is_described else codec.decode(data)
        except (msgspec.ValidationError, InvalidArguments) as error:
            problem = (
                f"the stored result of the step {at.name!r} no longer fits its function: {error}; "
                "restore the annotation, or rename the step to run it again"
            )
            raise self._journal.final(InvalidArguments(problem)) from None

    def sleep(self, name: str, length: Duration | datetime) -> Operation[None]:
        at = self._reach(StepKind.SLEEP, name)
        yield from self._wait(at, at.stored, _timer(length, "the time to sleep"), listens=False)

    def receive(self, name: str, kind: Any, timeout: Duration | datetime | None) -> Operation[Any]:
        at, codec = self._reach(StepKind.RECEIVE, name), codec_of_type(kind)
        wanted = Step() if timeout is None else _timer(timeout, "timeout")
        wanted.expects, wanted.is_secret = reference_to(kind), codec.has_secrets
        is_reopened = at.stored and self._is_reopened(at.stored, StepStatus.ELAPSED)
        step = yield from self._wait(at, None if is_reopened else at.stored, wanted, listens=True)
        if step.status is StepStatus.ELAPSED:
            waited = human(max(step.ended - step.started, 0) / 1000)
            error = SignalTimeout(f"the signal {at.name!r} did not come within {waited}")
            raise self._ending_in(self._journal.final(error), at, step, Ending(step.status))
        return (yield from self._read_signal(at, step, codec))

    def child[R](self, name: str, child: Child[R]) -> Operation[R]:
        at = self._reach(StepKind.CHILD, name)
        if not (step := at.stored):
            yield from self._start(at, child)
        if not (step and step.child and (ending := step.child_ending)):
            self._suspend(None, listens=True)
        if ending.status is not StepStatus.SUCCEEDED:
            error = yield from child_error(at.name, step.child, ending)
            raise self._ending_in(error, at, step, ending)
        [summary] = yield from fetch_passed_on([Summary.passed_on(step.value.encode())])
        return child.result_for_parent(step.child, summary)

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
        # This step may be making up for them, so every later run must meet them too.
        for field, raised in self._journal.take_caught():
            yield from self._amend(field, raised=raised)

    def _is_reopened(self, step: Step, error: StepStatus) -> bool:
        """Whether it has that error from before the job was retried from the failed list."""
        is_older = step.revivals != self._job.state.revivals
        return step.status is error and is_older and not step.raised

    def _ending_in[E: Exception](self, error: E, at: _Reached, step: Step, raised: Ending) -> E:
        return error if step.raised else self._journal.ending_in(error, at.field, raised)

    def _read_signal(self, at: _Reached, step: Step, codec: Codec) -> Operation[Any]:
        problem, value = step.raised and step.raised.value, None
        if not problem:
            data = yield from self._value_of(at, step)
            try:
                value = read_signal(at.name, data, step.is_text, codec)
            except InvalidArguments as misfit:
                advice = "If the job has failed for this, send another, and then retry the job"
                problem = self._job.scrub(f"{str(misfit).rstrip('.')}. {advice}")
        if step.is_refused != bool(problem):
            yield from self._amend(at.field, is_refused=bool(problem))
        if problem:
            error = self._journal.final(InvalidArguments(problem))
            raise self._ending_in(error, at, step, Ending(StepStatus.FAILED, problem))
        return value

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
            writer = DESCRIBING if codec.is_untyped else codec
            data = writer.encode(result, "its result", self._app.dispatcher.max_payload)
            step.is_described = codec.is_untyped and MARK in data
        except InvalidArguments as error:
            # Stored all the same, or each further try would do the work again.
            problem = job.scrub(f"the step {at.name!r} has run, but {error}")
            step.status, data = StepStatus.FAILED, one_line(problem, 2000).encode()
            step.revivals = job.state.revivals
        request = SaveStep(job.id, at.field, step, data, lease=job.state.lease)
        if (yield from request) is not Advice.GO_ON:
            job.interrupt()
        if job.interrupted:
            raise Interrupted
        return step, data

    def _wait(
        self, at: _Reached, step: Step | None, wanted: Step, listens: bool
    ) -> Operation[Step]:
        state, wanted.number, wanted.label = self._job.state, at.number, at.label
        if not (step and step.started):
            yield from self._begin(at)
            step = yield from self._ask(at, wanted)
        elif not step.status and step.due and step.due <= max(state.started, state.alarm):
            step = yield from self._ask(at, wanted)
        if not step.status:
            self._suspend(step, listens)
        return step

    def _ask(self, at: _Reached, wanted: Step) -> Operation[Step]:
        step = yield from AwaitStep(self._job.id, self._job.state.lease, at.field, wanted)
        return step or self._stop_as_lost()

    def _amend(self, field: str, **changes: object) -> Operation[None]:
        if not (yield from AmendStep(self._job.id, self._job.state.lease, field, changes)):
            self._stop_as_lost()

    def _stop_as_lost(self) -> NoReturn:
        self._job.interrupt()
        raise Interrupted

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

    def _suspend(self, step: Step | None, listens: bool) -> NoReturn:
        self._journal.note_wait(step, listens)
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
    return Step(due=due_time(length))
