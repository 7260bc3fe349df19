import itertools
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from qworker import ConfigError
from qworker.store.operations.server import ReadClock
from qworker.testing import sandbox
from qworker.workflows.ticker import Ticker
from qworker.workflows.timings import next_tick


def test_travel_fires_only_the_latest_missed_tick(app):
    app.schedule(app.job(lambda: None, name="job").call(), cron=" @Hourly ")
    with sandbox(app) as queue:
        counts = []
        for hours in (1, 1, 24 * 400):
            queue.travel(hours * 3600)
            counts.append(queue.drain())
    assert counts == [1, 1, 1]


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin"])
@pytest.mark.parametrize("month", [3, 10])
def test_daylight_saving_neither_skips_nor_repeats_a_tick(app, queue, zone, month):
    job = app.job(lambda: None, name="job")
    crons = {"early": "30 1 * * *", "late": "15 2 * * *", "hourly": "10 * * * *"}
    crons |= {"exact": "20 15 2 * * *", "often": "20 10 * * * *"}
    for name, cron in crons.items():
        app.schedule(job.using(queue=name).call(), cron=cron, timezone=zone.lower(), name=name)
    year, place = datetime.now(UTC).year + 1, ZoneInfo(zone)
    noons = [datetime(year, month, 1, 12, tzinfo=place).timestamp() + n * 86400 for n in range(45)]
    offsets = [datetime.fromtimestamp(noon, place).utcoffset() for noon in noons]
    change = next(n for n, (a, b) in enumerate(itertools.pairwise(offsets)) if a != b)

    def now():
        return app.store.call(ReadClock()).now

    queue.travel(noons[change] - now() / 1000)
    specs = list(app.schedules.values())
    workers = [Ticker(specs, pytest.fail), Ticker(specs, pytest.fail)]
    for _ in range(48 * 3 + 1):
        # The third worker has only just started.
        for worker in (Ticker(specs, pytest.fail), *workers):
            app.store.run(worker.fire_all())
        queue.travel(1200)
    assert (app.size("early"), app.size("late")) == (2, 2)
    assert (app.size("exact"), app.size("hourly"), app.size("often")) == (2, 48, 48)


def test_old_and_new_code_do_not_both_fire_a_tick(app, queue):
    call = app.job(lambda n: None, name="job").call(1)
    tickers = []
    for timing in ({"every": 3600}, {"cron": "0 * * * *"}):
        app.schedules.clear()
        app.schedule(call, **timing)
        tickers.append(Ticker(list(app.schedules.values()), pytest.fail))
    for _ in range(4):
        for ticker in tickers:
            app.store.run(ticker.fire_all())
        queue.travel(3600)
    assert app.total_size() == 3


@pytest.mark.parametrize(
    ("timing", "words"),
    [
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "0 3 * *"}, "not a usable cron"),
        ({"cron": "0 0 31 2 *"}, "not a usable cron"),
        ({"cron": "0 3 * * *", "timezone": "Asia/Jakata"}, "Did you mean 'Asia/Jakarta'"),
        ({"cron": "0 3 * * *", "timezone": "PST"}, "Use a name such as"),
        ({"every": 0}, "more than 0"),
        ({"every": 1, "cron": "* * * * *"}, "either"),
        ({}, "either"),
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_defined(app, timing, words):
    with pytest.raises(ConfigError, match=words):
        app.schedule(app.job(lambda: None, name="job").call(), **timing)


def test_two_schedules_of_one_call_need_names(app):
    call = app.job(lambda: None, name="job").call()
    app.schedule(call, every=10)
    with pytest.raises(ConfigError, match="give one of them a name"):
        app.schedule(call, every=20)


@pytest.mark.parametrize(
    ("weekdays", "expected"),
    [
        ("sat-sun", {6, 7}),
        ("MON-SUN", {1, 2, 3, 4, 5, 6, 7}),
        ("6-0", {6, 7}),
        ("Fri-Sun,mon", {5, 6, 7, 1}),
        ("mon-sun/2", {1, 3, 5, 7}),
        ("sun-sun", {7}),
        ("sun-tue", {7, 1, 2}),
    ],
)
def test_a_range_of_weekdays_may_end_on_sunday(app, weekdays, expected):
    app.schedule(app.job(lambda: None, name="job").call(), cron=f"0 9 * * {weekdays}")
    (spec,) = app.schedules.values()
    tick, days = 0, set()
    for _ in range(14):
        tick = next_tick(spec.timing, tick)
        days.add(datetime.fromtimestamp(tick / 1000, UTC).isoweekday())
    assert days == expected
