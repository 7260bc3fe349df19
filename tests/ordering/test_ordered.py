"""Jobs with one ordered key run one at a time, in the order of their dispatch."""

import pytest

from qworker import Concurrency, Ordered, RateLimit, Release, Unique
from qworker.admin import control, failed, jobs, status
from qworker.store.format.keys import namespace
from tests.support.store import command_behind

HOLD = Ordered("{key}", on_failure="hold")


def numbers(ran):
    return [n for _, n in ran]


def send(app, job, count, key="k"):
    return app.dispatch_many(job.call(key, n) for n in range(count))


def test_one_job_of_a_key_runs_at_a_time_and_keys_do_not_wait_for_each_other(app, define, slots):
    job = define(ordered="{key}")
    app.dispatch_many(job.call(key) for key in "aabbc")
    assert slots.keys(5) == ["a", "b", "c"]
    [counts] = status.overview(app.store).queues
    assert (counts.running, counts.blocked, app.size()) == (3, 2, 5)


def test_the_order_survives_a_retry_a_release_and_a_crash(app, queue, define, ran):
    job = define(errors=[OSError(), Release(30)], ordered="{key}", tries=5, backoff=30)
    head, *_ = send(app, job, 3)
    queue.crash(head)
    for _ in range(4):
        queue.drain()
        queue.travel(31)
    assert numbers(ran) == [0, 0, 0, 1, 2]


def test_neither_priority_nor_delay_nor_queue_nor_function_reorders_a_key(app, queue, define, ran):
    job, other = define(ordered="{key}"), define("other", ordered="{key}", queue="other")
    job.using(priority=-9).dispatch("k", 0), job.using(delay=60).dispatch("k", 1)
    other.using(priority=9).dispatch("k", 2)
    assert app.total_size() == 3
    queue.drain()
    assert numbers(ran) == [0]
    queue.travel(61)
    queue.drain()
    assert numbers(ran) == [0, 1, 2]


def test_the_next_job_of_a_key_goes_by_its_own_age(app, queue, define, ran):
    job, plain = define(ordered="{key}"), define("plain")
    for n, each in enumerate((job, job, plain, job, plain)):
        each.dispatch("k", n)
        queue.travel(1)
    queue.drain()
    assert numbers(ran) == [0, 1, 2, 3, 4]


def test_after_a_failure_the_next_goes_on_and_a_retried_job_returns_to_its_place(
    app, queue, define, ran
):
    job = define(errors=[OSError()], ordered="{key}", limits=[RateLimit("r", 2, per=60)])
    first, *_ = send(app, job, 5)
    queue.drain(raise_errors=False)
    failed.retry(app.store, [[first.id]])
    for _ in range(2):
        queue.travel(61)
        queue.drain()
    assert numbers(ran) == [0, 1, 2, 0, 3, 4]


@pytest.mark.parametrize(("mend", "order"), [(failed.retry, [0, 1, 2]), (failed.forget, [1, 2])])
def test_hold_waits_until_the_failed_job_is_retried_or_forgotten(
    app, queue, define, ran, mend, order
):
    job = define(errors=[OSError()], ordered=HOLD)
    head = job.dispatch("k", 0)
    queue.drain(raise_errors=False)
    second, third = job.dispatch("k", 1), job.dispatch("k", 2)
    assert queue.drain() == 0
    assert jobs.show(app.store, third.id).order_text == (
        f"job {head.id}, which is first on the ordered key 'k' and has failed; retry or forget "
        f"that job; 2 jobs are ahead of it, the last being {second.id}"
    )
    mend(app.store, [[head.id]])
    queue.drain()
    assert numbers(ran[1:]) == order


@pytest.mark.parametrize("way", ["cancel", "clear", "drop", "expiry", "damage"])
def test_no_way_out_leaves_a_key_stuck(app, queue, define, ran, way):
    limits = [Concurrency("busy", 1, drop=True)] * (way == "drop")
    rule = "{key}" if way == "damage" else HOLD
    head = define("head", ordered=rule, queue="first", expires=60, limits=limits).dispatch("k", 9)
    send(app, define(ordered=HOLD), 3)[1].cancel()
    if way == "cancel":
        head.cancel()
    elif way == "clear":
        sum(control.clear(app.store, "first"))
    elif way == "expiry":
        queue.travel(61)
    elif way == "damage":
        command_behind(app, "HSET", f"{namespace(app.name)}jobs", head.id, "nonsense")
    with app.lock("busy"):
        queue.drain(raise_errors=False)
    assert (numbers(ran), app.total_size()) == ([0, 2], 0)
    assert command_behind(app, "KEYS", "*ordered*") == []


@pytest.mark.parametrize("rule", [HOLD, "{key}"])
def test_the_members_of_a_batch_that_stopped_resume_in_their_order(app, queue, define, ran, rule):
    job = define(errors=[None, OSError()], ordered=rule)
    batch = app.batch(job.call("k", n) for n in range(150)).dispatch()
    queue.drain(raise_errors=False)
    assert (numbers(ran), batch.status()) == ([0, 1], "failed")
    failed.retry(app.store, [[failure.job_id for failure in queue.failures]])
    queue.drain()
    assert (numbers(ran[2:]), batch.status()) == (list(range(1, 150)), "succeeded")


def test_a_link_that_waits_for_a_unique_key_is_not_stuck_behind_its_own_follower(
    app, queue, define, ran
):
    job, plain = define(ordered="one", unique=Unique("{key}")), define("plain")
    owner = job.using(queue="late").dispatch("u", 0)
    app.chain(plain.call("plain"), job.call("u", 1)).dispatch()
    queue.drain(queue="default")
    owner.cancel()
    assert not job.dispatch("u", 2).duplicate
    queue.drain()
    assert ran == [("plain", 0), ("u", 1), ("u", 2)]
