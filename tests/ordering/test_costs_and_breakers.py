"""Gates that weigh their starts, gates that errors close, and an operator's overrides."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qworker import Breaker, Concurrency, Fail, RateLimit, Release, WithoutOverlapping
from qworker.admin import jobs, limits
from qworker.cli.jobs import describe_gate
from qworker.store.operations.exchange import Setback, Success

TOKENS = RateLimit("llm", 100, per=60, cost=lambda n: n)


def waits_for(app, handle):
    return describe_gate(jobs.show(app.store, handle.id).waits_for)


def test_attempt_agrees_with_a_plain_model_of_the_window(app, queue):
    steps = st.tuples(st.sampled_from((1, 1, 2, 7, 20)), st.sampled_from((0, 0, 130, 470)))
    limit = RateLimit("model", 20, per=1000, cost=lambda n: n)

    @given(st.lists(steps, max_size=25))
    @settings(max_examples=20)
    def check(steps):
        queue.travel(2000)
        now, starts = 0, []
        for cost, pause in steps:
            if pause:
                queue.travel(pause)
            now += pause
            starts = [(at, each) for at, each in starts if at + 1000 > now]
            left = 20 - sum(each for _, each in starts)
            verdict = app.attempt(limit, n=cost)
            assert (verdict.allowed, verdict.remaining) == (
                cost <= left,
                left - cost * bool(verdict),
            )
            if verdict:
                starts.append((now, cost))
                continue
            frees = (at for at, each in starts if (left := left + each) >= cost)
            assert verdict.retry_after == pytest.approx(next(frees) + 1000 - now, abs=60)

    check()


def test_jobs_spend_their_cost_from_the_window_that_attempt_uses(app, queue, define, ran):
    job = define(limits=[TOKENS])
    *_, last = app.dispatch_many(job.call("k", n) for n in (60, 30, 20))
    assert queue.drain() == 2
    assert waits_for(app, last).startswith("the rate limit 'llm', for 20 units, which opens in")
    assert asyncio.run(app.aattempt(TOKENS, n=10)).remaining == 0
    queue.travel(61)
    assert queue.drain() == 1


@pytest.mark.parametrize("asker", ["attempt", "job"])
def test_a_window_is_exact_however_many_of_its_starts_are_outdated(
    app, queue, define, slots, asker
):
    limit = RateLimit("wide", 20_000, per=600, cost=lambda n: n, drop=True)
    job = define(limits=[limit])
    app.dispatch_many([job.call("k", 2)] * 3000)
    slots.claim(3000), queue.travel(450)
    assert app.attempt(limit, n=2)
    assert 540 < app.attempt(limit, n=19_999).retry_after <= 600.001
    queue.travel(200)
    if asker == "attempt":
        assert app.attempt(limit, n=19_000).remaining == 998
    else:
        job.dispatch("large", 19_000)
        assert slots.keys(1) == ["large"]


@pytest.mark.parametrize("own_gates", [[], [WithoutOverlapping("own:{key}")]])
@pytest.mark.parametrize("count", [100, lambda key: 100 + (key == "large")], ids=["one", "two"])
def test_small_jobs_do_not_starve_a_large_one(app, queue, define, ran, own_gates, count):
    job = define(limits=[RateLimit("llm", count, per=60, cost=lambda n: n), *own_gates])
    job.dispatch("small", 10), job.dispatch("large", 100)
    for _ in range(8):
        with app.lock("own:small"):
            job.dispatch("small", 10)
            queue.drain()
        queue.drain()
        queue.travel(20)
    assert ("large", 100) in ran[:3]


def test_a_job_that_is_costly_at_two_limits_is_not_starved_at_each_in_turn(app, queue, define):
    both = [RateLimit(name, 100, per=100, cost=lambda n: n) for name in "ab"]
    small = [define(name, limits=[limit]) for name, limit in zip("ab", both, strict=True)]
    for step in range(30):
        if step == 6:
            large = define("large", limits=both).dispatch("k", 90)
        app.dispatch_many(job.call("k", 10) for job in small)
        queue.drain(), queue.travel(21)
    assert large.status() == "succeeded"


def test_a_tenant_that_has_spent_its_own_budget_holds_up_no_shared_one(app, queue, define):
    job = define(limits=[TOKENS, RateLimit("own:{key}", 30, per=60, cost=lambda n: n)])
    app.dispatch_many(job.call(key, 30) for key in "aaabc")
    assert queue.drain() == 3


def test_a_small_job_goes_once_the_large_one_ahead_is_cancelled_or_outranked(app, queue, define):
    job = define(limits=[TOKENS])
    _, large, small = app.dispatch_many(job.call("k", n) for n in (50, 100, 10))
    assert queue.drain() == 1
    assert jobs.show(app.store, small.id).turn_text == f"job {large.id}, which is first in line"
    job.using(priority=1).dispatch("k", 10)
    assert queue.drain() == 1
    large.cancel()
    assert (queue.drain(), small.status()) == (1, "succeeded")


BREAKER = Breaker("hook:{key}", failures=3, per=60, cooldown=30, on=[ConnectionError])


def test_a_breaker_blocks_its_jobs_until_a_probe_succeeds(app, queue, define, ran):
    errors = [ConnectionError() for _ in range(4)]
    job = define(errors=errors, limits=[BREAKER])
    *_, last = app.dispatch_many(job.call("down", n) for n in range(8))
    assert queue.drain(raise_errors=False) == 3
    assert waits_for(app, last).startswith("the breaker 'hook:down', which lets a probe through in")
    queue.travel(31)
    assert queue.drain(raise_errors=False) == 1
    job.dispatch("up")
    queue.travel(15)
    assert queue.drain() == 1
    queue.travel(16)
    assert queue.drain() == 4
    assert jobs.show(app.store, last.id).attempts == 1

    errors += [ConnectionError(), ConnectionError()]
    app.dispatch_many(job.call("down") for _ in range(4))
    assert queue.drain(raise_errors=False) == 4


def failing_from(cause):
    error = Fail("gone")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "counts"),
    [
        (ConnectionResetError(), True),
        (ExceptionGroup("", [KeyError(), ConnectionError()]), True),
        (failing_from(ConnectionError()), True),
        (KeyError(), False),
        (Release(1000), False),
    ],
)
def test_only_the_named_errors_count(app, queue, define, error, counts):
    job = define(errors=[error] * 5, limits=[Breaker("other", 9), BREAKER])
    app.dispatch_many(job.call("k") for _ in range(5))
    assert queue.drain(raise_errors=False) == (3 if counts else 5)


def test_errors_that_are_further_apart_than_per_do_not_open_it(queue, define):
    job = define(errors=[ConnectionError()] * 6, limits=[BREAKER])
    for n in range(6):
        job.dispatch("k")
        assert queue.drain(raise_errors=False) == 1
        queue.travel(31 if n < 5 else 0)
    job.dispatch("k")
    assert queue.drain() == 1


def test_there_is_one_probe_and_earlier_runs_say_nothing(app, queue, define, slots):
    def error(claim):
        return Setback(claim.job_id, "retry", 10**7, breakers=["breaker:hook:k"])

    def success(claim):
        return Success(claim.job_id, 0, b"")

    job = define(limits=[BREAKER])
    app.dispatch_many(job.call("k") for _ in range(20))
    early = slots.claim(8)
    assert slots.claim(9, [*map(error, early[:3]), success(early[3])]) == []
    queue.travel(31)
    [probe] = slots.claim(9, [error(early[4])])
    [probe] = slots.claim(9, [Setback(probe.job_id, "release", 10**7)])
    assert len(slots.claim(2, [success(probe)])) == 2
    assert len(slots.claim(2, [*map(error, early[5:])])) == 2


def test_an_override_applies_to_waiting_and_new_jobs_until_it_ends(app, queue, define):
    job = define(limits=[RateLimit("api:{key}", 2, per=600)])
    app.dispatch_many(job.call(key) for key in "aaaaab")
    assert queue.drain() == 3
    limits.override(app.store, "api:a", "all", 6, span=100)
    app.dispatch_many(job.call(key) for key in "aabb")
    assert queue.drain() == 4 + 1
    queue.travel(601)
    assert limits.overrides(app.store) == []
    app.dispatch_many(job.call("a") for _ in range(5))
    assert queue.drain() == 2 + 1


@pytest.mark.parametrize("span", [None, 100])
@pytest.mark.parametrize(
    "limit",
    [
        RateLimit("k", 9, per=5),
        Concurrency("k", 2, drop=True),
        WithoutOverlapping("k"),
        Breaker("k"),
    ],
)
def test_zero_holds_a_key_and_drops_nothing(app, queue, define, ran, limit, span):
    job = define(limits=[limit], fair="{key}")
    limits.override(app.store, "k", "all", 0, span)
    handles = app.dispatch_many(job.call(key) for key in "ab")
    queue.drain(), queue.travel(50), queue.drain()
    assert ran == [] and "held by `qworker limit`" in waits_for(app, handles[0])
    if span:
        queue.travel(51)
    else:
        limits.reset(app.store, "k", "all")
    assert queue.drain() == 2


def test_an_override_changes_a_concurrency_of_one_but_lets_nothing_overlap(app, define, slots):
    pooled = define("pooled", limits=[Concurrency("pool", 1)])
    exclusive = define("exclusive", limits=[WithoutOverlapping("lock")])
    app.dispatch_many([*[pooled.call("pooled")] * 5, *[exclusive.call("exclusive")] * 5])
    assert slots.keys(9) == ["pooled", "exclusive"]
    limits.override(app.store, "pool", "all", 3), limits.override(app.store, "lock", "all", 3)
    assert slots.keys(9) == ["pooled"] * 2


def test_a_job_that_costs_more_than_an_override_waits_and_says_so(app, queue, define):
    handle = define(limits=[TOKENS]).dispatch("k", 50)
    define("dropping", limits=[RateLimit("llm", 100, per=60, cost=50, drop=True)]).dispatch("k")
    limits.override(app.store, "llm", 60_000, 10)
    assert queue.drain() == 0
    assert "set to 10 by `qworker limit`, which is less than" in waits_for(app, handle)
    refused = app.attempt(TOKENS, n=11)
    assert (refused.allowed, refused.remaining, refused.retry_after) == (False, 10, 60.001)
    limits.reset(app.store, "llm", "all")
    assert queue.drain() == 2


def test_show_does_not_take_the_end_of_an_override_for_an_opening(app, queue, define):
    job = define(limits=[RateLimit("slow", 2, per=3600)])
    *_, blocked = app.dispatch_many(job.call("k") for _ in range(3))
    queue.drain()
    limits.override(app.store, "slow", "all", 1, span=300)
    text = waits_for(app, blocked)
    assert "set to 1 by `qworker limit` for another" in text and "opens" not in text
