"""Promoting, moving and clearing waiting jobs."""

from datetime import UTC, datetime, timedelta

import pytest

from qworker import Debounce, WithoutOverlapping, current_job
from qworker.admin import control, failed, jobs, status
from qworker.admin.filters import Filter
from qworker.admin.questions import moment_of_question
from qworker.errors import NotFound, QworkerError
from qworker.status import Status
from tests.support.proxy import Proxy
from tests.support.store import shift_clock


def move(app, source, target, **fields):
    return sum(control.move(app.store, Filter(queue=source, **fields), target))


def counts(app):
    return {q.name: (q.delayed, q.ready, q.blocked) for q in status.queues(app.store) if q.size}


@pytest.mark.parametrize("until", [3600, datetime.now(UTC) + timedelta(days=1)])
def test_promote_ends_a_delay_a_backoff_or_one_sleep(app, queue, until):
    @app.job(tries=2, backoff=600)
    def job():
        if current_job().attempt == 1:
            raise ValueError
        current_job().sleep("first", until)
        current_job().sleep("second", 60)

    handle = job.using(delay=600).dispatch()
    for reason in ("its due time", "backoff", "sleep 'first'", "sleep 'second'"):
        assert reason in jobs.show(app.store, handle.id).reasons[0]
        assert control.promote(app.store, handle.id) == f"{handle.id} is due now."
        assert queue.drain() == 1
    with pytest.raises(QworkerError, match="is not delayed: it is succeeded"):
        control.promote(app.store, handle.id)
    with pytest.raises(NotFound):
        control.promote(app.store, "nosuch")


def test_promote_never_passes_an_ordered_key(app, queue):
    order = []
    job = app.job(lambda n: order.append(n), name="job", ordered="key")
    head, follower = (job.using(delay=600).dispatch(n) for n in range(2))
    assert f"still waits for job {head.id}" in control.promote(app.store, follower.id)
    assert queue.drain() == 0
    control.promote(app.store, head.id)
    queue.drain()
    assert order == [0, 1]


def test_moved_jobs_keep_their_order_and_run_only_in_their_new_queue(app, queue):
    order = []
    job = app.job(lambda n, odd: order.append(n), name="job")
    handles = app.dispatch_many(job.call(n, n % 2) for n in range(1200))
    dispatched = jobs.show(app.store, handles[1].id).dispatched_at

    assert move(app, "default", "odd", args=(("odd", "1"),)) == 600
    assert counts(app) == {"default": (0, 600, 0), "odd": (0, 600, 0)}
    assert jobs.show(app.store, handles[1].id).dispatched_at == dispatched
    queue.drain(queue="default")
    queue.drain(queue="odd")
    assert order == [*range(0, 1200, 2), *range(1, 1200, 2)]


def test_a_moved_job_keeps_what_it_waits_for(app, queue):
    locked = app.job(lambda: None, name="locked", limits=[WithoutOverlapping("key")])
    waiting = app.job(lambda: current_job().receive("go"), name="waiting")
    debounced = app.job(lambda n: n, name="debounced", unique=Debounce("key", wait=60))
    with app.lock("key"):
        handles = locked.dispatch(), waiting.dispatch(), debounced.dispatch(1)
        queue.drain()
        assert move(app, "default", "other") == 3
        assert queue.drain() == 0
        assert counts(app) == {"other": (1, 0, 2)}
    handles[1].signal("go", "now")
    assert debounced.dispatch(2).duplicate
    queue.travel(60)
    assert queue.drain(queue="other") == 3
    assert [each.result() for each in handles] == [None, "now", 2]


def test_clear_spares_what_was_not_waiting_at_its_question(app, queue):
    moments = []

    @app.job(tries=2, backoff=600)
    def running():
        moments.append(moment_of_question(app.store))
        raise ValueError

    @app.job(tries=2, backoff=0, queue="default")
    def named():
        current_job().receive("go")

    plain, broken = app.job(lambda: None, name="plain"), app.job(lambda: 1 / 0, name="broken")
    was_failed, was_waiting = broken.dispatch(), named.dispatch()
    was_running, was_elsewhere = running.dispatch(), plain.using(queue="other").dispatch()
    queue.drain(queue="default", raise_errors=False)
    newer = plain.dispatch()
    failed.retry(app.store, [[was_failed.id]])
    move(app, "other", "default")
    # It now stands behind jobs that are spared.
    was_waiting.signal("go")

    assert sum(control.clear(app.store, "default", moments[0])) == 1
    assert was_waiting.status() == "cancelled"
    spared = was_failed, was_running, was_elsewhere, newer
    assert [each.status() for each in spared] == ["ready", "delayed", "ready", "ready"]


def test_cancel_spares_arguments_newer_than_its_question_but_not_a_clock_that_went_back(app):
    job = app.job(lambda n: None, name="job", unique=Debounce("key", wait=60))
    handle, asked = job.dispatch(1), moment_of_question(app.store)
    job.dispatch(2)
    with pytest.raises(QworkerError, match="newer arguments"):
        control.cancel_job(app.store, handle.id, asked)
    shift_clock(app.store, -30_000)
    control.cancel_job(app.store, handle.id, moment_of_question(app.store))
    assert handle.status() == "cancelled"


def test_the_commands_say_what_they_did_or_why_not(project):
    jobs = project.define("@app.job\ndef job(n: int): pass")
    later, _ = jobs.job.using(delay=600).dispatch(1), jobs.job.dispatch(2)
    assert "already" in project.run("move", "default", "default", code=2).stderr
    assert project.json("move", "default", "slow", "--dry-run") == {"would_move": 2}
    moved = project.run("move", "default", "slow", "--arg", "n=1")
    assert moved.stdout == "Moved 1 job.\n" and "No worker takes from slow" in moved.stderr
    project.run("pause", "slow")
    assert "the pause of slow" in project.run("promote", later.id).stdout
    assert "only of slow" in project.run("resume", code=1).stderr
    project.run("resume", "--all")
    project.drain("--queue", "slow")
    assert later.status() == "succeeded" and jobs.app.size() == 1


def test_a_command_whose_answer_is_lost_says_that_it_may_have_taken_effect(server, make_project):
    with Proxy(server.port) as proxy:
        project = make_project(proxy.url)
        handle = project.define("@app.job\ndef job(): pass").job.using(delay=600).dispatch()
        proxy.drops_reply_to = lambda request: handle.id.encode() in request
        assert "may have taken effect" in project.run("cancel", handle.id, code=1).stderr
        assert "may have" not in project.run("show", handle.id, code=1).stderr


@pytest.mark.parametrize(("state", "count"), [("ready", 3), ("delayed", 2), ("blocked", 1)])
def test_a_move_goes_by_the_states_that_jobs_had_at_its_question(app, queue, state, count):
    job = app.job(lambda: None, name="job", limits=[WithoutOverlapping("key")])
    with app.lock("key"):
        job.dispatch()
        queue.drain()
        app.dispatch_many([job.call()] * 3 + [job.using(delay=5).call()] * 2)
        asked = moment_of_question(app.store)
        queue.travel(6)
        queue.drain()
        wanted = Filter(queue="default", states=(Status(state),))
        assert sum(control.move(app.store, wanted, "other", asked)) == count
