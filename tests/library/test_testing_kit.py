import asyncio
import io
import sys
from uuid import UUID, uuid4

import pytest

from qworker import App, InvalidArguments, JobError, QworkerError, RateLimit
from qworker.testing import fake, sandbox


def test_fake_records_dispatches_and_needs_no_server():
    app, order = App("nowhere"), uuid4()

    @app.job(queue="mail")
    def receipt(order: UUID, copies: int = 1): ...

    other = app.job(lambda: None, name="other")
    with fake(app) as queue:
        handle = receipt.using(delay=60, tags=["vip"]).dispatch(order)
        queue.assert_dispatched(receipt.call(order, copies=1), queue="mail", times=1)
        queue.assert_not_dispatched(other)
        [job] = queue.dispatched(receipt)
        assert (job.id, job.args["order"], job.delay, job.tags) == (handle.id, order, 60, ["vip"])
        for wrong in (receipt.call(uuid4()), receipt.using(queue="low").call(order), other):
            with pytest.raises(AssertionError, match=f"Dispatched:\n.*{order}"):
                queue.assert_dispatched(wrong)
        with pytest.raises(AssertionError):
            queue.assert_not_dispatched(receipt)
        with pytest.raises(InvalidArguments):
            receipt.dispatch("not a uuid")
        asyncio.run(app.chain(other.call(), app.batch([other.call()])).adispatch())
        queue.assert_dispatched(other, times=2)
        with pytest.raises(QworkerError, match="use sandbox"):
            handle.result()


def test_under_fake_locks_are_granted_and_remember_computes():
    app = App("nowhere")
    with fake(app), app.lock("a"), app.lock("a"):
        assert [app.cache.remember("k", 60, lambda n=n: n) for n in (1, 2)] == [1, 2]
        assert all(app.attempt(RateLimit("a", 1, per=60)) for _ in range(2))
        assert [app.cache.increment("n"), app.cache.increment("n")] == [1, 2]


def test_a_sandbox_starts_empty_and_never_touches_the_apps_own_store(app):
    job = app.job(lambda: None, name="job")
    job.dispatch()
    for _ in range(2):
        with sandbox(app):
            assert app.total_size() == 0
            job.dispatch(), job.dispatch()
    assert app.total_size() == 1


def test_crash_takes_the_failure_path(app, queue):
    causes = []
    job = app.job(lambda: causes.append("ran"), name="job")
    job.on_failure(lambda failure: causes.append(failure.cause))
    handle = job.dispatch()
    queue.crash(handle)
    with pytest.raises(JobError, match=r"sandbox\.crash"):
        queue.drain()
    assert causes == ["crash"]
    with pytest.raises(QworkerError, match="it is failed"):
        queue.crash(handle)


def test_the_fixtures_find_the_projects_app(project):
    project.write("@app.job\ndef job(): return 1")
    (project.path / "test_it.py").write_text(
        f"from {project.module} import job\n"
        "def test_fake(qworker_fake):\n"
        "    job.dispatch(); qworker_fake.assert_dispatched(job)\n"
        "def test_sandbox(qworker_sandbox):\n"
        "    handle = job.dispatch(); qworker_sandbox.drain(); assert handle.result() == 1\n"
    )
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = project.start(sys.executable, "-m", "pytest", "-p", "qworker", env=environment)
    assert run.wait(60) == 0 and "2 passed" in run.output


def test_a_drain_raises_the_jobs_error_though_stdout_cannot_show_it(app, queue, monkeypatch):
    @app.job
    def job():
        raise LookupError("Özil")

    job.dispatch()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    with pytest.raises(LookupError, match="Özil"):
        queue.drain()
