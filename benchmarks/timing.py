"""Loops that call a function, `def` or `async def`, as often as they are told."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter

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


def from_many_tasks(function: Callable, calls: Iterator[tuple], tasks: int) -> int:
    """Like `call_each`, but that many tasks share the calls, as a web server's requests would."""

    async def await_each() -> int:
        return sum([await function(*args) is None for args in calls])

    async def await_all() -> int:
        return sum(await asyncio.gather(*(await_each() for _ in range(tasks))))

    return LOOP.run_until_complete(await_all())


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
