"""The branches of an async job: its own task, and those that it awaits, as through `gather`.

A branch that has to wait ends the whole run. That would cut the others short, perhaps in a step
that is paid for, or before one that this very wait depends on. So it first parks, until none of
them can go on.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from qworker.jobs.running import RunningJob, running

# Seconds for which branches may go on outside any step. One may be waiting for a parked one.
_PATIENCE = 10
_LONGEST_PAUSE = 0.1
# Turns of the event loop in which one branch's end wakes the branch that awaits it.
_TURNS_TO_WAKE = 5
# A branch that waits in one of these needs another branch to go on.
_WAITS_FOR_TASKS = ("asyncio.locks", "asyncio.queues")


class Branches:
    def __init__(self, job: RunningJob) -> None:
        self._job = job
        self._in_steps = 0
        self._last_step = 0.0
        self._parked: set[object] = set()
        self._watch = asyncio.Lock()
        self._are_stuck = False

    @contextlib.contextmanager
    def in_step(self) -> Iterator[None]:
        self._in_steps += 1
        try:
            yield
        finally:
            self._in_steps, self._last_step = self._in_steps - 1, time.monotonic()

    async def park(self) -> None:
        self._parked.add(task := asyncio.current_task())
        try:
            # One watches for them all.
            async with self._watch:
                await self._until_stuck()
            # The run ends by this task's exception, also if nobody asks for that.
            if task:
                task.add_done_callback(lambda done: done.cancelled() or done.exception())
        finally:
            self._parked.discard(task)

    async def _until_stuck(self) -> None:
        pause = 0.001
        while not self._are_stuck:
            if self._may_go_on():
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
                continue
            for _ in range(_TURNS_TO_WAKE):
                await asyncio.sleep(0)
            self._are_stuck = not self._may_go_on()

    def _may_go_on(self) -> bool:
        if self._in_steps:
            return True
        job = self._job
        time_left = job.began + job.timeout - self._last_step if job.timeout else math.inf
        if time.monotonic() - self._last_step > min(_PATIENCE, time_left / 2):
            return False
        branches: set[asyncio.Task[Any]] = set()
        awaiting: set[object] = set()
        for task in asyncio.all_tasks():
            if task.get_context().get(running) is job:
                above = set(_above(asyncio.capture_call_graph(task, limit=0)))
                if task is job.task or job.task in above:
                    branches.add(task)
                    awaiting |= above
        return not all(map(_waits_for_task, branches - awaiting - self._parked))


def _above(graph: asyncio.FutureCallGraph | None) -> Iterator[object]:
    for each in graph.awaited_by if graph else ():
        yield each.future
        yield from _above(each)


def _waits_for_task(task: asyncio.Task[Any]) -> bool:
    coroutine: Any = task.get_coro()
    while hasattr(inner := getattr(coroutine, "cr_await", None), "cr_frame"):
        coroutine = inner
    frame = getattr(coroutine, "cr_frame", None)
    return bool(frame and frame.f_globals.get("__name__") in _WAITS_FOR_TASKS)
