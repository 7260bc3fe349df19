"""Jobs that recur: reading a schedule, finding its ticks, and firing those that are due.

Every worker fires every tick, and Redis lets only the first one through.
"""

import functools
import math
import re
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

import msgspec
from cronsim import CronSim, CronSimError

from qworker.coordination.templates import bounded, digest, stable_text
from qworker.errors import ConfigError
from qworker.jobs.dispatch import Call
from qworker.store.operations.request import Operation
from qworker.store.operations.schedules import Schedule, Tick
from qworker.util.durations import Duration, milliseconds
from qworker.util.ids import new_id
from qworker.util.text import suggestion

# In the last field. cronsim reads `sun` as 0, so such a range would run backwards; 7 is Sunday too.
_RANGE_TO_SUNDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|[1-7])-(?:sun|0)\b(?=\S*$)", re.I)

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_HOUR = 3_600_000
# A larger step back is taken for the correction of a wrong clock, as cron takes it.
_LONGEST_SLACK = 3 * _HOUR


def define(
    call: Call[Any], cron: str | None, every: Duration | None, timezone: str | tzinfo, name: str
) -> Schedule:
    if (cron is None) == (every is None):
        raise ConfigError('a schedule needs either cron="0 3 * * *" or every=30')
    zone = _zone_name(str(timezone).strip())
    if cron is not None:
        cron = " ".join(str(cron).split())
        cron = _NICKNAMES.get(cron.lower(), cron)
        try:
            next(_ticks(cron, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ConfigError(
                f"{cron!r} is not a usable cron expression ({str(error) or 'it never fires'}); "
                "write minute, hour, day, month and weekday, as in '0 3 * * *'"
            ) from None
    interval = None if every is None else milliseconds(every, "every", positive=True)
    route = call.route
    if route.expiry.at:
        raise ConfigError(
            "every tick after that moment would expire at once; give a scheduled job's expires as "
            "a duration"
        )
    if not name:
        # Not the timing: old and new code must agree on the name while a deploy changes it.
        arguments = f":{digest(stable_text(call.values))[:8]}" if call.values else ""
        name = route.definition.name + arguments
    return Schedule(bounded(name), route.dispatcher.envelope(call, ""), cron, interval, zone)


def _zone_name(name: str) -> str:
    if name.upper() == "UTC":
        return "UTC"
    known = _zones()
    if name.lower() not in known:
        hint = suggestion(name, known.values()) or " Use a name such as 'Asia/Jakarta'."
        raise ConfigError(f"{name!r} is not a time zone.{hint}")
    return known[name.lower()]


@functools.cache
def _zones() -> dict[str, str]:
    """Listing them opens every file of the time zone database."""
    return {zone.lower(): zone for zone in zoneinfo.available_timezones()}


def _ticks(cron: str, start: datetime) -> Iterator[datetime]:
    return CronSim(_RANGE_TO_SUNDAY.sub(r"\1-7", cron), start)


def _ticks_after(spec: Schedule, moment: float) -> Iterator[int]:
    assert spec.cron
    zone = UTC if spec.timezone == "UTC" else zoneinfo.ZoneInfo(spec.timezone)
    for tick in _ticks(spec.cron, datetime.fromtimestamp(moment // 1000, zone)):
        # In the hour that repeats, cronsim also offers that hour's first pass.
        if tick.timestamp() * 1000 > moment:
            yield round(tick.timestamp() * 1000)


def next_tick(spec: Schedule, after: float) -> float:
    if spec.every:
        return (after // spec.every + 1) * spec.every
    return next(_ticks_after(spec, after), math.inf)


def latest_tick(spec: Schedule, after: float, now: float) -> int:
    """The last tick up to `now`. There must be one after `after`."""
    if spec.every:
        return int(now // spec.every * spec.every)
    # Looks back in growing spans, so that a year of downtime is not walked tick by tick.
    latest, span = 0, _HOUR // 60
    while not latest:
        for tick in _ticks_after(spec, max(after, now - span)):
            if tick > now:
                break
            latest = tick
        span *= 8
    return latest


def _slack(spec: Schedule, now: float) -> int:
    """How far the clock may go back and the schedule still wait for it, so as to repeat no tick."""
    following = next_tick(spec, now)
    period = next_tick(spec, following) - following if following < math.inf else math.inf
    return int(min(period, _LONGEST_SLACK))


class _Ticks(NamedTuple):
    last: float
    next: float
    slack: int


class Ticker:
    def __init__(self, specs: list[Schedule]) -> None:
        self._specs = specs
        self._ticks: dict[str, _Ticks] = {}

    def fire_due(self, now: float) -> Operation[float]:
        """Returns when the next tick is due."""
        for spec in self._specs:
            ticks = self._ticks.get(spec.name)
            if not ticks or ticks.last > now + ticks.slack:
                slack = _slack(spec, now)
                last = yield from Tick(spec.name, slack)
                ticks = self._ticks[spec.name] = _Ticks(last, next_tick(spec, last), slack)
            if ticks.next <= now:
                job = msgspec.structs.replace(spec.job, id=new_id())
                tick = latest_tick(spec, ticks.last, now)
                last = yield from Tick(spec.name, ticks.slack, tick, job)
                self._ticks[spec.name] = _Ticks(last, next_tick(spec, last), ticks.slack)
        return min((ticks.next for ticks in self._ticks.values()), default=math.inf)
