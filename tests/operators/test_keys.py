import pytest

from qworker import Breaker, Ordered, RateLimit, Unique
from qworker.admin import failed, keys, status
from qworker.errors import LockLost, NotFound, QworkerError
from qworker.store.operations.leases import read_fleet


def listed(app, kind, limit=50, search=""):
    store = app.store
    found = keys.Keys(store, store.run(read_fleet()), status.queues(store), search).of_kind(
        kind, limit
    )
    return [(key.key, key.waiting, key.state_text) for key in found.keys], found.is_whole


def test_every_kind_of_key_is_listed_for_as_long_as_it_is_in_use(app, queue, find):
    rate = app.job(lambda: None, name="rate", limits=[RateLimit("api", 2, per=600)])
    fuse = app.job(
        lambda: 1 / 0, name="fuse", limits=[Breaker("crm", failures=1, per=60, cooldown=600)]
    )
    hook = app.job(lambda n: 1 / n, name="hook", ordered=Ordered("hook", on_failure="hold"))
    once = app.job(lambda: None, name="once", unique=Unique("key", keep=600))
    app.dispatch_many([rate.call()] * 3 + [fuse.call()] * 2)
    head, follower, kept = hook.dispatch(0), hook.dispatch(1), once.dispatch()
    queue.drain(raise_errors=False)

    def only(kind):
        [(key, waiting, text)], is_whole = listed(app, kind)
        assert is_whole
        return key, waiting, text.split(" in ")[0].split(", for")[0]

    assert only("rate") == ("api", 1, "2 of 2 used per 10m, opens")
    assert only("breaker") == ("crm", 1, "open, lets a probe through")
    assert only("unique") == ("once:key", 0, f"kept by job {kept.id} (succeeded)")
    assert only("ordered") == (
        "hook",
        1,
        f"held by the failed job {head.id}; retry or forget that job",
    )
    assert find(key="ordered:hook") == [follower.id]

    failed.forget(app.store, [[head.id]])
    for _ in range(2):
        queue.travel(601)
        queue.drain(raise_errors=False)
    assert [listed(app, kind) for kind in ("rate", "unique", "ordered")] == [([], True)] * 3


def test_among_many_keys_a_held_one_comes_first_and_the_rest_is_said(app, queue):
    hook = app.job(lambda key, n: 1 / n, name="hook", ordered=Ordered("{key}", on_failure="hold"))
    hook.dispatch("stuck", 0)
    queue.drain(raise_errors=False)
    app.dispatch_many(hook.call(f"k{n % 500}", 1) for n in range(1001))
    found, is_whole = listed(app, "ordered", 2)
    assert ([each[:2] for each in found], is_whole) == ([("stuck", 0), ("k0", 2)], False)
    assert len(listed(app, "ordered", 1000)[0]) == 501
    assert [each[0] for each in listed(app, "ordered", search="K499")[0]] == ["k499"]


def test_fair_keys_are_counted_or_said_to_be_a_sample(app, find):
    job = app.job(lambda tenant: None, name="job", fair="{tenant}")
    app.dispatch_many(job.call("big" if n % 4 else "small") for n in range(800))
    found = keys.fair_keys(app.store)
    assert [(each.key, each.jobs) for each in found.keys] == [("big", 600), ("small", 200)]
    assert found.is_whole and not keys.fair_keys(app.store, seconds=0).is_whole
    assert len(find(fair="small")) == 200


def test_only_the_holder_that_was_asked_about_is_released_and_never_a_job(app, queue):
    def holder():
        return keys.holder_to_release(app.store, app.store.run(read_fleet()), "key")

    with pytest.raises(NotFound, match="nobody holds"):
        holder()
    with app.lock("key"):
        earlier = holder()
    with pytest.raises(LockLost, match="an operator"), app.lock("key"):
        with pytest.raises(QworkerError, match="no longer has"):
            keys.release(app.store, "key", earlier.token)
        keys.release(app.store, "key", holder().token)

    @app.job
    def job():
        with app.lock("key"):
            holder()

    job.dispatch()
    with pytest.raises(QworkerError, match="cancel that job"):
        queue.drain()


def test_the_command_frees_a_lock_for_the_jobs_that_wait(project):
    jobs = project.define("@app.job(limits=[WithoutOverlapping('export')])\ndef job(): pass")
    project.python("with app.lock('export'):\n    note('held')\n    time.sleep(600)")
    project.wait_for("held")
    handle = jobs.job.dispatch()
    project.work()
    assert "--force" in project.run("locks", "release", "export", code=2).stderr
    assert handle.status() != "succeeded"
    project.run("locks", "release", "export", "--force")
    handle.result(30)
