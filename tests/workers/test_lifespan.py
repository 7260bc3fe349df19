"""What an app's lifespan opens is there for every job of a runner, on their event loop."""

import contextlib

import pytest

from qworker import App, ConfigError, JobError, current_job
from qworker.testing import fake, sandbox

LIFESPANS = {
    "async": """
@contextlib.asynccontextmanager
async def lifespan(app):
    note("entered")
    async with asyncio.TaskGroup():
        yield {"name": app.name, "loop": asyncio.get_running_loop()}
    note("left")
""",
    "plain": """
@contextlib.contextmanager
def lifespan(app):
    note("entered")
    yield {"name": app.name}
    note("left")
""",
}
JOBS = """
def logged(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

def use_state():
    state = current_job().state
    note("ran", name=state["name"])
    return state

@app.job
def plain():
    use_state()

@app.job
async def coroutine():
    loop = asyncio.get_running_loop()
    assert use_state().setdefault("loop", loop) is loop

@app.job
@logged
async def decorated():
    await coroutine()

@app.job
async def breaks_it():
    (HOME / "break").touch()
    while not current_job().interrupted:
        await asyncio.sleep(0.01)
    return current_job().state["file"].read() or "still open"

@app.job
async def on_a_thread():
    return await asyncio.to_thread(lambda: threading.current_thread().name)

@app.job(timeout=0.5)
@logged
async def stuck():
    try:
        await asyncio.Event().wait()
    finally:
        note("cleaned up")
"""


def define(project, lifespan):
    app = "app = App(app.name, lifespan=lifespan)"
    return project.define(f"import contextlib, functools, threading\n{lifespan}\n{app}\n{JOBS}")


def steps_of(project):
    return [entry["what"] for entry in project.journal()]


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize("kind", LIFESPANS)
def test_it_surrounds_all_the_jobs_of_a_runner(project, kind, slots):
    jobs = define(project, LIFESPANS[kind])
    handles = [job.dispatch() for job in (jobs.decorated, jobs.plain, jobs.coroutine) * 2]
    project.drain("--concurrency", slots)
    assert [handle.status() for handle in handles] == ["succeeded"] * 6
    assert steps_of(project) == ["entered", *["ran"] * 6, "left"]
    assert {entry["name"] for entry in project.journal("ran")} == {project.name}


@pytest.mark.parametrize("slots", [1, 3])
def test_a_decorated_coroutine_is_cancelled_at_its_timeout(project, slots):
    jobs = define(project, LIFESPANS["async"])
    stuck = jobs.stuck.dispatch()
    project.drain("--concurrency", slots)
    with pytest.raises(JobError, match="timed out"):
        stuck.result(0)
    assert steps_of(project)[:3] == ["entered", "cleaned up", "left"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('note("entered")', "raise OSError('no database')", "OSError: no database"),
        ("yield {", "yield 1, {", "the state must be a dict"),
    ],
)
@pytest.mark.parametrize("kind", LIFESPANS)
def test_if_it_does_not_start_no_job_is_claimed(project, kind, old, new, words):
    handle = define(project, LIFESPANS[kind].replace(old, new)).plain.dispatch()
    output = project.drain(code=1)
    assert f"the lifespan of {project.name} does not start" in output and words in output
    assert handle.status() == "ready"


def test_if_it_does_not_start_a_rolling_restart_keeps_the_old_runners(project):
    jobs = define(project, LIFESPANS["async"])
    worker = project.work().ready()
    [old] = worker.runners()
    define(project, LIFESPANS["async"].replace('note("entered")', "raise OSError('no database')"))
    assert "no database" in project.run("restart", "--rolling", "--wait", code=1).output
    jobs.coroutine.dispatch().result(20)
    assert project.journal("ran")[0]["pid"] == old.pid


def test_an_error_as_it_is_left_is_shown_and_fails_no_job(project):
    lifespan = LIFESPANS["async"].replace('note("left")', "raise OSError('cannot close')")
    handle = define(project, lifespan).coroutine.dispatch()
    assert "cannot close" in project.drain()
    assert handle.status() == "succeeded"


def test_one_that_is_never_left_does_not_keep_a_worker_from_stopping(project):
    define(project, LIFESPANS["async"].replace('note("left")', "await asyncio.Event().wait()"))
    project.work("--grace", 1).ready().stop()


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("group", ["asyncio.TaskGroup", "anyio.create_task_group"])
def test_if_its_task_raises_it_outlasts_the_running_jobs_and_is_entered_anew(project, group, slots):
    lifespan = """
import anyio

async def watch():
    while not (HOME / "break").exists():
        await asyncio.sleep(0.01)
    (HOME / "break").unlink()
    raise OSError("the feed is gone")

@contextlib.asynccontextmanager
async def lifespan(app):
    with open(os.devnull) as file:
        async with GROUP() as group:
            group.start_soon(watch) if "anyio" in "GROUP" else group.create_task(watch())
            note("entered")
            yield {"file": file}
"""
    jobs = define(project, lifespan.replace("GROUP", group))
    worker = project.work("--concurrency", slots)
    assert jobs.breaks_it.dispatch().result(20) == "still open"
    project.wait_for("entered", 2)
    worker.wait_for_output(f"the lifespan of {project.name} raised")
    worker.wait_for_output("the feed is gone")


def test_jobs_use_the_thread_pool_that_it_sets(project):
    pool = "concurrent.futures.ThreadPoolExecutor(thread_name_prefix='own')"
    lifespan = LIFESPANS["async"].replace(
        'note("entered")', f"asyncio.get_running_loop().set_default_executor({pool})"
    )
    handle = define(project, f"import concurrent.futures\n{lifespan}").on_a_thread.dispatch()
    project.drain()
    assert handle.result(0) == "own_0"


def test_it_can_use_the_embedded_server(make_project):
    project = make_project(None)
    define(project, LIFESPANS["plain"].replace('note("entered")', "plain.dispatch()"))
    try:
        project.drain()
    finally:
        project.run("server", "stop")
    assert steps_of(project) == ["ran", "left"]


@pytest.fixture
def shop(server):
    @contextlib.asynccontextmanager
    async def lifespan(app):
        yield {"mailer": "real"}

    app = App("shop", url=server.url, lifespan=lifespan)
    return app, app.job(lambda: current_job().state["mailer"], name="send")


@pytest.mark.parametrize(("state", "expected"), [(None, "real"), ({"mailer": "mock"}, "mock")])
def test_a_sandbox_enters_it_unless_a_state_replaces_it(shop, state, expected):
    app, send = shop
    with sandbox(app, state=state) as queue:
        handle = send.dispatch()
        queue.drain()
        assert handle.result(0) == expected


def test_a_direct_call_has_the_state_of_its_test_or_is_told_how_to_get_one(shop):
    app, send = shop
    with fake(app, state={"mailer": "mock"}):
        assert send() == "mock"
    with pytest.raises(KeyError, match="pass state= to sandbox or fake"):
        send()


def test_a_lifespan_without_its_decorator_is_refused():
    async def lifespan(app):
        yield

    with pytest.raises(ConfigError, match="asynccontextmanager"):
        App("shop", lifespan=lifespan)
