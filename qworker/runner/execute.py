"""Runs a job's code, and gives the run its outcome."""

import contextlib
import contextvars
import os
import time
from collections.abc import Callable
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

import msgspec

from qworker.context import Fail, JobTimeout, running
from qworker.errors import InvalidArguments
from qworker.events import JobStarted
from qworker.records import Failure
from qworker.runner.policy import Policy
from qworker.runner.run import Run

_LAZY = {CoroutineType, GeneratorType, AsyncGeneratorType}


async def execute(run: Run, policy: Policy) -> None:
    """For both kinds of job. With a plain function it never suspends, so it needs no loop."""
    began, pid, error = time.perf_counter(), os.getpid(), None
    running.set(run)
    try:
        try:
            run.is_exposed = True
            if run.is_overdue:
                raise JobTimeout
            function, args, kwargs = _prepare(run)
            run.has_begun = True
            assert run.definition
            app = run.app
            if app.middleware or run.definition.middleware or app.dispatcher.events.listeners:
                with _surroundings(run):
                    run.result = await _completed(run, function(*args, **kwargs))
            else:
                result = function(*args, **kwargs)
                run.result = await _completed(run, result) if type(result) in _LAZY else result
        finally:
            run.is_exposed = False
    except BaseException as caught:
        error = caught
    if pid != os.getpid():
        # The job forked, and this is its child, which must not carry on as the runner.
        code = error.code if isinstance(error, SystemExit) else error
        os._exit(code if isinstance(code, int) else int(code is not None))
    run.runtime, run.has_ended = time.perf_counter() - began, True
    if error is None:
        policy.succeed(run)
    else:
        policy.handle(run, error)


async def _completed(run: Run, result: Any) -> Any:
    if type(result) not in _LAZY:
        return result
    if type(result) is not CoroutineType:
        raise Fail("the job returned a generator, so its code did not run")
    if run.is_async:
        return await result
    # An async function behind a plain decorator.
    import asyncio

    return asyncio.run(result)


def _prepare(run: Run) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
    definition = run.definition
    assert definition
    if run.meta.carry:
        _restore_carried(run)
    signature, hook = definition.signature, definition.hook
    if not run.is_hook:
        values = run.values = signature.decode(run.record.payload)
        if signature.is_called_by_keyword:
            return definition.function, (), values
        return definition.function, *signature.spread(values)
    assert hook and run.state.subject and run.state.spec
    failure = msgspec.structs.replace(
        msgspec.json.decode(run.state.subject, type=Failure),
        job_id=run.state.spec.hook,
        job=definition.name,
        args=run.record.raw_args(),
    )
    if hook.names == []:
        return hook.function, (failure,), {}
    values = run.values = signature.with_defaults(signature.decode(run.record.payload))
    if hook.names:
        return hook.function, (failure,), {name: values[name] for name in hook.names}
    args, kwargs = signature.spread(values)
    return hook.function, (failure, *args), kwargs


def _restore_carried(run: Run) -> None:
    for name, (variable, codec) in run.app.dispatcher.carried.items():
        if name in run.meta.carry:
            try:
                variable.set(codec.decode(run.meta.carry[name]))
            except ValueError as error:
                raise InvalidArguments(f"the carried {name!r} does not fit: {error}") from None


def _surroundings(run: Run) -> contextlib.ExitStack:
    assert run.definition
    with contextlib.ExitStack() as stack:
        for middleware in (
            *run.app.middleware,
            *(() if run.is_hook else run.definition.middleware),
        ):
            stack.enter_context(middleware(run))
        if run.app.dispatcher.events.listeners and not run.is_hook:
            # For the listeners of its ending, which run on the loop's thread.
            run.variables = contextvars.copy_context()
            run.app.dispatcher.events.emit(JobStarted(run.id, run.name, run.queue, run.attempt))
        return stack.pop_all()
