"""Loops that call a function, `def` or `async def`, as often as they are told."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter

# One loop for the life of the process: async Redis connections belong to the loop that made them.
LOOP = asyncio.new_event_loop()


def call_each(function: Callable, calls: Iterable[tuple]) -> int:
    """Call `function` with each tuple of arguments in turn, and say how many there were."""

    async def await_each() -> int:
        return len([await function(*args) for args in calls])

    if inspect.iscoroutinefunction(function):
        return LOOP.run_until_complete(await_each())
    return len([function(*args) for args in calls])


def for_at_most(seconds: float, calls: Iterable[tuple]) -> Iterator[tuple]:
    deadline = perf_counter() + seconds
    for args in calls:
        yield args
        if perf_counter() > deadline:
            return


def seconds_per_call(function: Callable, calls: Iterator[tuple], seconds: float) -> float:
    call_each(function, [next(calls)])  # connecting and loading scripts is not the steady rate
    start = perf_counter()
    count = call_each(function, for_at_most(seconds, calls))
    return (perf_counter() - start) / count
