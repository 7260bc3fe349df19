"""Fires the schedules that are due, in batches. Any number of workers may do so at once."""

import functools
from collections.abc import Callable, Sequence

from qworker.store.format.schedules import Schedule, decode_timing
from qworker.store.operations.request import Operation
from qworker.store.operations.schedules import DueSchedule, Firing, Tick, put_schedules
from qworker.util.ids import new_id
from qworker.workflows.schedules import timetable_of
from qworker.workflows.timings import latest_tick, next_tick, slack_of

# Milliseconds. A schedule is looked at now and then whatever its timing, or it would seem unused.
_LONGEST_WAIT = 30 * 86_400_000
_AFTER_TROUBLE = 60_000


class Ticker:
    """For the schedules of one version of the code, and all that were put at run time.

    `complain` is told of a schedule whose ticks cannot be worked out here."""

    def __init__(self, schedules: Sequence[Schedule], complain: Callable[[str], None]) -> None:
        self._schedules, self._complain = schedules, complain
        self.timetable = timetable_of(schedules)
        self._firings: list[Firing] = []

    def fire_some(self) -> Operation[float]:
        """Returns the seconds until there is more to do."""
        ticked = yield from Tick(self.timetable, self._firings)
        # Many schedules have the same timing, and cron expressions are slow.
        plan = functools.cache(functools.partial(_plan, now=ticked.now))
        self._firings = [self._firing(due, plan, ticked.now) for due in ticked.due]
        if ticked.known < len(self._schedules):
            yield from put_schedules(self.timetable, self._schedules)
            return 0
        return 0 if self._firings else max(ticked.next_due - ticked.now, 0) / 1000

    def fire_all(self) -> Operation[None]:
        while not (yield from self.fire_some()):
            pass

    def _firing(self, due: DueSchedule, plan: Callable[[str, int], _Plan], now: int) -> Firing:
        try:
            following, tick, slack = plan(due.timing, due.done)
        except (ValueError, LookupError) as error:
            # Such as a time zone that this machine lacks. It must not hold up the others.
            self._complain(f"the schedule {due.name!r} cannot be fired here: {error}")
            following, tick, slack = now + _AFTER_TROUBLE, None, None
        job_id = new_id() if tick else None
        return Firing(due.timetable, due.name, due.timing, following, tick, job_id, slack)


# The fields of a Firing: `next`, `tick` and `slack`.
_Plan = tuple[int, int | None, int | None]


def _plan(stored_timing: str, done: int, now: int) -> _Plan:
    timing, tick, slack = decode_timing(stored_timing), None, None
    if done > now:
        slack = slack_of(timing, now)
        done = now if done > now + slack else done
    if (following := next_tick(timing, done)) <= now:
        tick, following = latest_tick(timing, done, now), next_tick(timing, now)
    return int(min(following, now + _LONGEST_WAIT)), tick, slack
