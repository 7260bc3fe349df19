"""Workers whose app applies monkey patches. The test's own process must never import it."""

import pytest

from qworker import Status
from tests.support import wait_until

GEVENT = "import gevent.monkey; gevent.monkey.patch_all()"
DJANGO = "import django.db, django.conf; django.conf.settings.configure()"
JOBS = """
import socket, threading

# As in a library's connection pool, whichever job comes next uses it.
near, far = socket.socketpair()

@app.job
def meets(n: int, others: int):
    note("arrived")
    while (HOME / "journal").read_text().count("arrived") < others:
        time.sleep(0.01)
    if n == 0:
        threading.Timer(0.01, far.send, [b"!"]).start()
        near.recv(1)
    return asyncio.run(asyncio.sleep(0.01, n))

@app.job
async def awaits():
    await asyncio.sleep(0.01)
    return await asyncio.to_thread(app.size, "empty")

@app.job(timeout=0.2)
def overruns(how: str):
    try:
        while True:
            how == "waiting" and time.sleep(60)
    finally:
        note("cleaned up")

@app.job(timeout=0.2)
async def overruns_async(how: str):
    try:
        await asyncio.sleep(60) if how == "awaiting" else time.sleep(60)
    finally:
        note("cleaned up")

@app.job
async def blocks():
    note("arrived")
    time.sleep(60)

@app.job
def counts_wakings():
    wakings, each_turn = [], sys.modules["gevent"].get_hub().loop.prepare()
    each_turn.start(wakings.append, None)
    time.sleep(0.5)
    return len(wakings)

@app.job
def stops(how: str):
    job, stop = current_job(), threading.Event()
    job.on_interrupt(lambda: (app.size(), stop.set()))
    note("began")
    while not job.interrupted if how == "spinning" else not stop.wait(60):
        pass
    raise Interrupted
"""


def patched(project, patch=GEVENT):
    jobs = project.define(JOBS)
    file = project.write(JOBS)
    file.write_text(f"{patch}\n{file.read_text()}")
    return jobs


@pytest.mark.parametrize("slots", [1, 4])
def test_jobs_run_and_are_cancelled_and_stopped(project, slots):
    jobs = patched(project)
    handles = [jobs.awaits.dispatch(), *(jobs.meets.dispatch(n, slots) for n in range(4))]
    worker = project.work("--concurrency", slots)
    assert [handle.result(timeout=20) for handle in handles] == [0, 0, 1, 2, 3]

    cancelled = jobs.stops.dispatch("waiting")
    project.wait_for("began")
    cancelled.cancel()
    wait_until(lambda: cancelled.status() is Status.CANCELLED)

    stopped = jobs.stops.dispatch("spinning")
    project.wait_for("began", 2)
    worker.stop()
    assert stopped.status() is Status.READY
    assert [word for word in ("Traceback", "Warning", "killed") if word in worker.output] == []


@pytest.mark.parametrize(
    ("slots", "job", "how"),
    [
        (1, "overruns", "waiting"),
        (1, "overruns", "spinning"),
        (4, "overruns_async", "awaiting"),
        (4, "overruns_async", "blocking"),
    ],
)
def test_a_timeout_is_raised_in_the_job(project, slots, job, how):
    getattr(patched(project), job).dispatch(how)
    output = project.drain("--concurrency", slots)
    assert "timed out after 200ms" in output and "killed" not in output
    assert project.journal("cleaned up")


def test_commands_that_import_the_app_work(project, serve):
    jobs = patched(project)
    project.run("dispatch", f"{project.module}.awaits")
    assert jobs.app.size() == 1
    assert "default" in project.run("status").output
    token = project.env["QWORKER_DASHBOARD_TOKEN"] = "t" * 16
    dashboard = serve(project, "qworker dashboard --port {port}")
    assert "default" in dashboard.get(f"/?token={token}", follow_redirects=True).text


@pytest.mark.parametrize(
    ("patch", "advice"),
    [
        ("import eventlet; eventlet.monkey_patch()", "the app calls eventlet.monkey_patch()"),
        (GEVENT.replace("()", "(thread=False)"), "but not to threading"),
        (f"{GEVENT}; import uvloop; uvloop.install()", "use asyncio's own loop"),
        (f"{DJANGO}; {GEVENT}", "after Django was imported"),
    ],
    ids=["eventlet", "gevent in part", "gevent with uvloop", "gevent after Django"],
)
def test_patches_that_cannot_work_are_refused(project, patch, advice):
    patched(project, patch)
    assert advice in project.drain(code=1)


def test_django_may_be_imported_after_the_patches(project):
    handle = patched(project, f"{GEVENT}; {DJANGO}").awaits.dispatch()
    project.drain()
    assert handle.result(0) == 0


def test_a_plain_job_runs_a_loop_of_its_own_while_a_coroutine_blocks(project):
    jobs = patched(project)
    jobs.blocks.dispatch()
    handle = jobs.meets.dispatch(1, 2)
    project.work("--concurrency", 2)
    assert handle.result(20) == 1


def test_a_resting_event_loop_lets_the_runner_sleep(project):
    jobs = patched(project)
    jobs.awaits.dispatch()
    handle = jobs.counts_wakings.dispatch()
    project.drain()
    assert handle.result(0) < 1000
