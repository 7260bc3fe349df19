"""Loops that call a function, `def` or `async def`, as often as they are told."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter

from benchmarks.job import SCENARIO

if SCENARIO.system == "qworker":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

# One loop for the life of the process: async Redis connections belong to the loop that made them.
LOOP = new_event_loop()


def call_each(function: Callable, calls: Iterable[tuple]) -> int:
    """Call `function` with each tuple of arguments in turn, and say how many there were."""

    async def await_each() -> int:
        count = 0
        for args in calls:
            await function(*args)
            count += 1
        return count

    if inspect.iscoroutinefunction(function):
        return LOOP.run_until_complete(await_each())
    count = 0
    for args in calls:  # keeping the results would time the garbage collector too
        function(*args)
        count += 1
    return count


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
