"""The methods with which a running job takes steps. They are part of JobContext."""

import functools
import inspect
import threading
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, overload

from qworker.codec import Codec
from qworker.codec.lookup import codec_of_result, codec_of_type
from qworker.errors import ConfigError, InvalidArguments, QworkerError
from qworker.jobs.family import Child, as_child
from qworker.jobs.running import RunningJob
from qworker.jobs.steps import Steps, inside_step_of
from qworker.util.durations import Duration

# Threads of one job may take their first steps together, and must share one journal.
_starting = threading.Lock()


class StepMethods:
    """A step is known by its name, which no other step of the run may have. One that has ended
    gives the same answer in every later run of the job."""

    def __init__(self, job: RunningJob) -> None:
        self._job = job
        self._made_steps: Steps | None = None

    def step[**P, R](
        self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Calls the function, unless an earlier run has. Its result is stored by its annotation."""
        if not (steps := self._steps_for_call(function)):
            return function(*args, **kwargs)
        call = functools.partial(function, *args, **kwargs)
        return steps.run(steps.call(name, _codec_of(function), call))  # type: ignore[no-any-return]

    @overload
    async def astep[**P, R](
        self, name: str, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    async def astep[**P, R](
        self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    async def astep(self, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (steps := self._steps_for_call(function)):
            return await _awaited(function(*args, **kwargs))
        call = functools.partial(function, *args, **kwargs)
        return await steps.arun(steps.call(name, _codec_of(function), call))

    def sleep(self, name: str, length: Duration | datetime) -> None:
        """Goes on after that long, or at that moment. The job holds no slot meanwhile."""
        if steps := self._steps_for_wait():
            steps.run(steps.sleep(name, length))

    async def asleep(self, name: str, length: Duration | datetime) -> None:
        if steps := self._steps_for_wait():
            await steps.arun(steps.sleep(name, length))

    @overload
    def receive[T](
        self, name: str, *, type: type[T], timeout: Duration | datetime | None = None
    ) -> T: ...
    @overload
    def receive(
        self, name: str, *, type: Any = Any, timeout: Duration | datetime | None = None
    ) -> Any: ...
    def receive(
        self, name: str, *, type: Any = Any, timeout: Duration | datetime | None = None
    ) -> Any:
        """The value of the job's signal of that name, once it has come. Raises SignalTimeout."""
        steps = self._steps_for_signal()
        return steps.run(steps.receive(name, type, timeout))

    @overload
    async def areceive[T](
        self, name: str, *, type: type[T], timeout: Duration | datetime | None = None
    ) -> T: ...
    @overload
    async def areceive(
        self, name: str, *, type: Any = Any, timeout: Duration | datetime | None = None
    ) -> Any: ...
    async def areceive(
        self, name: str, *, type: Any = Any, timeout: Duration | datetime | None = None
    ) -> Any:
        steps = self._steps_for_signal()
        return await steps.arun(steps.receive(name, type, timeout))

    def child[R](self, name: str, child: Child[R]) -> R:
        """Dispatches a call, a chain or a batch, once, and gives its result when it has ended.
        A batch's result is its handle. Raises JobError unless the child succeeds."""
        if steps := self._steps_for_child(child):
            return steps.run(steps.child(name, child))
        with as_child(name):
            result = child.call_directly()
        if inspect.iscoroutine(result):
            result.close()
            raise QworkerError("only `achild` can call an async child directly; or use sandbox()")
        return result  # type: ignore[no-any-return]

    async def achild[R](self, name: str, child: Child[R]) -> R:
        if steps := self._steps_for_child(child):
            return await steps.arun(steps.child(name, child))
        with as_child(name):
            return await _awaited(child.call_directly())  # type: ignore[no-any-return]

    def _steps(self) -> Steps | None:
        """None in a direct call."""
        if not self._made_steps and self._job.app:
            with _starting:
                self._made_steps = self._made_steps or Steps(self._job, self._job.app)
        return self._made_steps

    def _steps_for_call(self, function: object) -> Steps | None:
        """A step inside another is just a part of that one."""
        if not callable(function):
            raise InvalidArguments(
                "a step takes a function and then its arguments, as in step('pay', charge, order), "
                f"not a {type(function).__name__}"
            )
        return None if inside_step_of.get() is self._job else self._steps()

    def _steps_for_wait(self) -> Steps | None:
        if inside_step_of.get() is self._job:
            raise ConfigError(
                "a step's function cannot sleep or wait for a signal or a child, since it would "
                "then run again; do that in the job itself"
            )
        return self._steps()

    def _steps_for_signal(self) -> Steps:
        if not (steps := self._steps_for_wait()):
            raise QworkerError(
                "no signal can reach a job that is called directly; dispatch it, in a test under "
                "sandbox()"
            )
        return steps

    def _steps_for_child(self, child: object) -> Steps | None:
        if not hasattr(child, "start_for"):
            raise InvalidArguments(
                "a child is my_job.call(...), app.chain(...) or app.batch(...), not yet "
                f"dispatched; not a {type(child).__name__}"
            )
        return self._steps_for_wait()


def _codec_of(function: Callable[..., Any]) -> Codec:
    """A class returns one of its objects."""
    return codec_of_type(function) if isinstance(function, type) else codec_of_result(function)


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
