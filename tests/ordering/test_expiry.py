"""No run starts after `expires`. With `keep`, a unique key outlasts its job's success."""

from datetime import UTC, datetime, timedelta

import pytest

from qworker import Debounce, Failure, JobError, Unique, WithoutOverlapping
from qworker.admin import control, failed, history, jobs


@pytest.fixture
def causes():
    return []


@pytest.fixture
def with_hook(define, causes):
    def with_hook(*args, **options):
        job = define(*args, **options)

        @job.on_failure
        def hook(failure: Failure):
            causes.append((failure.cause, failure.attempts))

        return job

    return with_hook


@pytest.mark.parametrize("place", ["ready", "paused", "blocked", "following", "ranked"])
def test_a_job_is_dropped_wherever_it_waits(app, queue, with_hook, ran, causes, place):
    options = {"ordered": "k"} if place == "following" else {"priority": place.count("ranked")}
    job = with_hook(limits=[WithoutOverlapping("k")], unique=Unique("{key}"), **options)
    if place == "following":
        job.using(delay=1000).dispatch("head")
    handle = job.using(expires=60).dispatch("late")
    if place == "paused":
        control.pause(app.store, None)
    with app.lock("k"):
        if place == "blocked":
            queue.drain()
        queue.travel(30)
        assert handle.status() in ("ready", "blocked")
        queue.travel(31)
        with pytest.raises(JobError, match="was dropped: it expired"):
            handle.result(0)
    control.resume(app.store, None, lifts_all=True)
    queue.drain()
    assert (ran, causes) == ([], [("expired", 0)])
    assert "expired" in jobs.show(app.store, handle.id).error
    assert history.history(app.store).total.dropped == 1
    assert not job.dispatch("late").duplicate


def test_a_claim_drops_an_expired_job_that_it_meets(queue, with_hook, ran, causes, capsys):
    handle = with_hook().using(expires=datetime.now(UTC) - timedelta(seconds=1)).dispatch("late")
    assert handle.status() == "ready"
    queue._do_chores = lambda: None
    queue.drain()
    assert (handle.status(), ran, causes) == ("dropped", [], [("expired", 0)])
    assert "it had expired" in capsys.readouterr().out


def test_a_duration_counts_from_when_the_job_is_due_and_a_retry_does_not_renew_it(
    queue, with_hook, ran, causes
):
    job = with_hook(errors=[OSError()] * 9, expires=100, tries=9, backoff=60)
    handle = job.using(delay=500).dispatch("k")
    queue.travel(450)
    for _ in range(4):
        queue.travel(61)
        queue.drain()
    assert (len(ran), handle.status(), causes) == (2, "dropped", [("expired", 2)])
    with pytest.raises(JobError, match="expired before it could run again, after OSError"):
        handle.result(0)


def test_a_running_job_is_left_to_end(queue, define, slots):
    handle = define(expires=10).dispatch("k")
    slots.claim()
    queue.travel(60)
    assert handle.status() == "running"


def test_a_crash_is_judged_though_the_job_has_expired_since(queue, with_hook, causes):
    handle = with_hook(expires=10).dispatch("k")
    queue.crash(handle)
    queue.travel(60)
    queue.drain(raise_errors=False)
    assert (handle.status(), causes) == ("failed", [("crash", 1)])


def test_a_failed_job_that_has_expired_stays_on_the_list(app, queue, define):
    handle = define(errors=[OSError()], expires=60).dispatch("k")
    queue.drain(raise_errors=False)
    queue.travel(61)
    tally = failed.retry(app.store, [[handle.id]])
    assert (tally.retried, tally.expired, handle.status()) == (0, 1, "failed")


def test_a_debounced_job_expires_as_its_latest_dispatch_says(queue, define, ran):
    job = define(unique=Debounce("{key}", wait=10))
    job.using(expires=5).dispatch("a", 1), job.dispatch("a", 2)
    job.dispatch("b", 1), job.using(expires=5).dispatch("b", 2)
    queue.travel(100)
    queue.drain()
    assert ran == [("a", 2)]


def test_a_member_keeps_its_deadline_while_its_batch_is_stopped(app, queue, define, ran):
    doomed, job = define("doomed", [OSError()]), define(expires=60)
    app.batch([doomed.call("doomed"), job.call("late")]).dispatch()
    queue.drain(raise_errors=False), queue.travel(61)
    failed.retry(app.store, [[queue.failures[0].job_id]])
    queue.drain()
    assert ran == [("doomed", 0)] * 2


def test_expired_jobs_put_nothing_ahead_of_live_ones(app, queue, define, with_hook, slots):
    hookless, hooked = define("hookless", expires=5), with_hook(expires=5)
    hookless.dispatch("a"), hooked.dispatch("b"), define("live").dispatch("live")
    queue.travel(10)
    assert slots.keys(5) == ["live", "b"]


def test_the_last_datetime_means_never(app, queue, define):
    never = datetime.max.replace(tzinfo=UTC)
    handle = define().using(expires=never).dispatch("k")
    assert jobs.show(app.store, handle.id).expires_at.astimezone().year == 9999
    assert queue.drain() == 1


def test_a_link_whose_unique_key_is_kept_is_dropped_as_a_duplicate(app, queue, define, ran):
    once, plain = define(unique=Unique("{key}", keep=3600)), define("plain")
    once.dispatch("event")
    chain = app.chain(plain.call("first"), once.call("event")).dispatch()
    queue.drain()
    assert (ran, chain.status()) == ([("event", 0), ("first", 0)], "cancelled")


def test_an_expired_link_ends_its_chain(app, queue, define, ran):
    job = define()
    chain = app.chain(job.using(expires=5).call("first"), job.call("second")).dispatch()
    queue.travel(10)
    assert (queue.drain(), chain.status()) == (0, "cancelled")


def test_keep_holds_a_unique_key_after_a_success_only(app, queue, define):
    job = define(errors=[OSError()], unique=Unique("{key}", keep=3600))
    failure = job.dispatch("k")
    queue.drain(raise_errors=False)
    assert job.dispatch("k").cancel()
    success = job.dispatch("k")
    assert queue.drain() == 1
    queue.travel(3500)
    again = job.dispatch("k")
    assert (again.duplicate, again.id, again.result(0)) == (True, success.id, None)
    assert failed.retry(app.store, [[failure.id]]).duplicates == {failure.id: success.id}
    queue.travel(101)
    assert not job.dispatch("k").duplicate
