"""What could never work is refused where the job is defined or dispatched."""

import math
from datetime import UTC, datetime, timedelta

import pytest

from qworker import Breaker, ConfigError, Debounce, Fair, Ordered, RateLimit, Release, Unique
from qworker.testing import fake

SOON = datetime.now(UTC) + timedelta(hours=1)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        *((lambda p=p: {"priority": p}, "from -100 to 100") for p in (101, -101, 1.5, True, "5")),
        *(
            (lambda w=w: {"fair": Fair("k", w)}, "positive")
            for w in (0, -1, math.nan, "3", 10**400)
        ),
        (lambda: {"fair": "{tenant}"}, "not one of its parameters"),
        (lambda: {"fair": Fair("k", lambda plan: 1)}, "not one of its parameters"),
        (lambda: {"fair": "{key}", "redact": ["key"]}, "would show a redacted"),
        (lambda: {"ordered": "{key}", "redact": ["key"]}, "would show a redacted"),
        (lambda: {"ordered": True}, "a format string or a function"),
        (lambda: {"ordered": Ordered("k", on_failure="stop")}, "'continue' or 'hold'"),
        (lambda: {"ordered": "k", "unique": Debounce()}, "both ordered and debounced"),
        (lambda: {"expires": 0}, "more than 0 seconds"),
        (lambda: {"expires": SOON.timestamp()}, "for a moment, pass"),
        (lambda: {"expires": datetime(2030, 1, 1)}, "with a time zone"),
        (lambda: {"unique": Unique(until="started", keep=5)}, "choose one"),
        (lambda: {"limits": [RateLimit("k", 5, per=1, cost=6)]}, "could never start"),
        (lambda: {"limits": [RateLimit("k", 5, per=1, cost=0)]}, "a cost must be"),
        (lambda: {"limits": [Breaker("k", failures=0)]}, "failures must be"),
        (lambda: {"limits": [Breaker("k", cooldown=0)]}, "cooldown must be"),
        (lambda: {"limits": [Breaker("k", on=[])]}, "exception classes"),
        (lambda: {"limits": [Breaker("k", on=OSError())]}, "exception classes"),
        (lambda: {"limits": [Breaker("k", on=[OSError, Release])]}, "would never open"),
    ],
)
def test_at_the_definition(define, options, problem):
    with pytest.raises(ConfigError, match=problem):
        define(**options())


COSTLY = RateLimit("k", 5, per=1, cost=lambda n: n)


@pytest.mark.parametrize(
    ("options", "route", "n", "problem"),
    [
        ({}, {"priority": 101}, 1, "from -100 to 100"),
        ({}, {"delay": 7200, "expires": SOON}, 1, "expire before it is due"),
        ({"expires": SOON}, {"at": SOON}, 1, "expire before it is due"),
        ({"expires": SOON, "unique": Debounce(wait=7200)}, {}, 1, "expire before it is due"),
        ({"fair": Fair("k", lambda n: n)}, {}, 0, "positive"),
        ({"limits": [COSTLY]}, {}, 6, "a cost of 6 is above the limit of 5"),
        *(({"limits": [COSTLY]}, {}, n, "a cost must be") for n in (0, -1, 1.5, None)),
        ({"limits": [COSTLY, RateLimit("k", 3, per=1)]}, {}, 2, "give each its own key"),
    ],
)
def test_at_the_dispatch(app, define, options, route, n, problem):
    job = define(**options)
    with fake(app) as queue, pytest.raises(ConfigError, match=problem):
        job.using(**route).dispatch("k", n)
    assert queue.dispatched() == []


def test_attempt_refuses_a_cost_above_its_limit(app):
    with pytest.raises(ConfigError, match="above the limit"):
        app.attempt(COSTLY, n=6)


def test_a_schedule_refuses_a_moment_of_expiry(app, define):
    with pytest.raises(ConfigError, match="as a duration"):
        app.schedule(define(expires=SOON).call("k"), every=60)


def test_fake_records_the_rank_and_the_keys(app, define):
    job = define(priority=5, fair="t:{key}", ordered="o:{key}", expires=60)
    with fake(app) as queue:
        job.dispatch("a"), job.using(priority=0).using(expires=5).dispatch("b")
        assert app.attempt(COSTLY, n=2).remaining == 3
    assert [(j.priority, j.fair, j.ordered, j.expires) for j in queue.dispatched()] == [
        (5, "t:a", "o:a", 60),
        (0, "t:b", "o:b", 5),
    ]
