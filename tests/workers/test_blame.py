"""Only the guilty job fails: what its neighbours pay when one crashes, blocks or hangs."""

import collections
import os
import signal

import psutil
import pytest

from qworker import JobError
from tests.support import wait_until
from tests.support.project import is_gone
from tests.support.proxy import Proxy


def starts(project, what="start"):
    return collections.Counter(entry["n"] for entry in project.journal(what))


def failure_of(handle):
    with pytest.raises(JobError) as caught:
        handle.result(60)
    return caught.value.failure


def test_a_crash_costs_nothing_to_jobs_that_had_ended_or_not_begun(project):
    jobs = project.define("""
        import ctypes

        @app.job
        async def job(n: int) -> str:
            if n == 15:
                ctypes.string_at(0)
            started.append(n)
            return f"result {n}"

        started = []

        @app.on(events.WorkerStopping)
        def report(_):
            note("started", numbers=started)
    """)
    handles = jobs.app.dispatch_many(jobs.job.call(n) for n in range(32))

    output = project.drain("--concurrency", 32)

    assert "SIGSEGV" in failure_of(handles.pop(15)).error
    assert [each.result(0) for each in handles] == [f"result {n}" for n in range(32) if n != 15]
    assert sorted(project.journal("started")[0]["numbers"]) == list(range(16, 32))
    assert "1 had begun; 15 had ended; 16 had not begun" in output


@pytest.mark.parametrize("blow", ["os.kill(os.getpid(), signal.SIGSEGV)", "time.sleep(1.5)"])
def test_a_job_that_never_began_has_used_no_limit_and_no_key(project, blow):
    jobs = project.define(f"""
        @app.job
        async def guilty():
            {blow}

        @app.job(limits=[RateLimit("a", 1, per=3600, drop=True)])
        async def dropping(): ...

        @app.job(limits=[RateLimit("b", 1, per=3600)], unique=Unique("b", until="started"))
        async def waiting(): ...
    """)
    _, *handles = jobs.app.dispatch_many(
        job.call() for job in (jobs.guilty, jobs.dropping, jobs.waiting)
    )
    project.drain("--concurrency", 8)
    assert [each.status() for each in handles] == ["succeeded"] * 2


ENDINGS = """
@app.job(tries=2, backoff=0)
def job(how: str) -> str:
    note("start", n=how, attempt=current_job().attempt)
    until("go")
    if how == "fail":
        raise Fail("its own error")
    if how == "retry" and current_job().attempt == 1:
        raise ValueError("once")
    if how == "release" and not (HOME / "killed").exists():
        raise Release
    return "x" * 900_000 if how == "large" else how

@job.on_failure
def hook(failure):
    note("hook", error=failure.error, traceback=failure.traceback)
"""


@pytest.mark.parametrize("reaches_redis", [False, True])
@pytest.mark.parametrize("how", ["small", "large", "fail", "retry", "release"])
def test_a_job_ends_as_it_did_when_its_runner_dies_while_settling_it(
    make_project, own_server, how, reaches_redis
):
    with Proxy(own_server.port) as proxy:
        project = make_project(own_server.url)
        handle = project.define(ENDINGS).job.dispatch(how)
        project.work("--retry-after", "1h", env={"QWORKER_URL": proxy.url})
        [start] = project.wait_for("start")
        # Only the runner's exchange names the job.
        if reaches_redis:
            proxy.drops_reply_to = lambda request: handle.id.encode() in request
        else:
            proxy.drops_request = lambda request: handle.id.encode() in request
        project.flag("go")
        wait_until(lambda: proxy.dropped)
        psutil.Process(start["pid"]).suspend()
        proxy.drops_reply_to = proxy.drops_request = lambda request: False
        project.flag("killed")
        os.kill(start["pid"], signal.SIGKILL)

        if how == "fail":
            assert "raise Fail" in failure_of(handle).traceback
            assert "raise Fail" in project.wait_for("hook")[0]["traceback"]
        else:
            assert handle.result(30) == ("x" * 900_000 if how == "large" else how)
    attempts = {"retry": [1, 2], "release": [1, 1]}.get(how, [1])
    assert [entry["attempt"] for entry in project.journal("start")] == attempts


SUSPECTS = """
@app.job(tries=3, backoff=0, limits=LIMITS)
async def job(n: int):
    note("start", n=n, attempt=current_job().attempt)
    running.add(n)
    while current_job().attempt == 1 and len(running) < 8:
        await asyncio.sleep(0.01)
    if n == 3:
        os.kill(os.getpid(), signal.SIGSEGV)
    await asyncio.sleep(600 if current_job().attempt == 1 else 0.05)
    note("end", n=n, beside=len(running) - 1)
    running.remove(n)

running = set()
"""


@pytest.mark.parametrize(
    ("limits", "options"),
    [
        ("[]", []),
        ("[]", ["--max-jobs", 100]),
        ("[Concurrency('api', 8), RateLimit('api', 99, per=60)]", []),
    ],
)
def test_after_a_crash_among_several_each_runs_alone_and_only_the_guilty_one_fails(
    project, limits, options
):
    jobs = project.define(SUSPECTS.replace("LIMITS", limits))
    handles = jobs.app.dispatch_many(jobs.job.call(n) for n in range(8))

    project.drain("--concurrency", 8, *options)

    assert starts(project) == dict.fromkeys(range(8), 2) | {3: 3}
    assert [entry["beside"] for entry in project.journal("end")] == [0] * 7
    assert failure_of(handles.pop(3)).attempts == 3
    assert {each.status() for each in handles} == {"succeeded"}


def test_a_suspect_keeps_its_turn_at_a_busy_key_and_holds_up_no_other_job(project):
    jobs = project.define("""
        @app.job(tries=2, backoff=0, limits=[WithoutOverlapping("key")])
        def keyed(n: int):
            note("start", n=n)
            if n == 0 and current_job().attempt == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            if n == 0:
                note("suspect")
                until("go")
            elif not (HOME / "go").exists():
                keyed.dispatch(n + 3)
                time.sleep(0.02)

        @app.job
        def other():
            return os.getpid()
    """)
    suspect, *_ = jobs.app.dispatch_many(jobs.keyed.call(n) for n in range(4))
    project.work("--concurrency", 4)

    [alone] = project.wait_for("suspect")

    assert jobs.other.dispatch().result(30) != alone["pid"]
    project.flag("go")
    suspect.result(30)
    wait_until(lambda: jobs.app.total_size() == 0 and is_gone(alone["pid"]))


@pytest.mark.long
def test_suspects_that_run_for_good_starve_no_other(project):
    jobs = project.define("""
        @app.job(tries=2, backoff=0, timeout=0)
        def watch(n: int):
            note("start", n=n, attempt=current_job().attempt)
            until("end")
    """)
    handles = jobs.app.dispatch_many(map(jobs.watch.call, range(6)))
    project.work("--concurrency", 8)
    os.kill(project.wait_for("start", 6)[0]["pid"], signal.SIGKILL)
    project.wait_for("start", 7)
    assert any("a runner of its own" in project.run("show", each.id).stdout for each in handles)

    again = project.wait_for("start", 12, timeout=100)[6:]

    assert sorted(collections.Counter(entry["pid"] for entry in again).values()) == [1, 1, 1, 1, 2]


def test_a_dead_runners_thousand_jobs_all_come_back(project):
    jobs = project.define("""
        @app.job
        async def job(n: int):
            note("start", n=n)
            await asyncio.sleep(600)
    """)
    jobs.app.dispatch_many(jobs.job.call(n) for n in range(1000))
    project.work("--concurrency", 1000, "--quiet", "--retry-after", "1h")
    os.kill(project.wait_for("start", 1000)[0]["pid"], signal.SIGKILL)
    wait_until(lambda: project.json("status")["failed"] == 1000)
    assert "with 1,000 jobs running in it" in project.json("failed", "list")[0]["error"]


BLOCKED = """
import ctypes

if os.environ.get("HOW") == "under uvloop":
    asyncio.set_event_loop_policy(__import__("uvloop").EventLoopPolicy())

@app.job(timeout=TIMEOUT)
async def blocker(how: str):
    note("blocking")
    if how == "in C":
        ctypes.CDLL(None).system(b"trap '' USR1; sleep 600")
    elif how == "in a task":
        await asyncio.gather(block())
    elif how == "in a greenlet":
        await __import__("sqlalchemy.util").util.greenlet_spawn(block_in_greenlet)
    else:
        await block()

def block_in_greenlet():
    until("go")

async def block():
    until("go")

@app.job(timeout=1)
async def quick(n: int):
    note("start", n=n)

@app.job(timeout=NEIGHBOURS)
async def neighbour():
    note("neighbour")
    while not (HOME / "journal").read_text().count("blocking"):
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.3)
"""


def blocked_app(project, timeout, neighbours=5):
    source = BLOCKED.replace("TIMEOUT", str(timeout)).replace("NEIGHBOURS", str(neighbours))
    return project.define(source)


def test_jobs_behind_a_blocked_loop_go_to_another_worker_with_no_try_spent(project):
    jobs = blocked_app(project, timeout=0)
    blocker, *others = jobs.app.dispatch_many(
        [jobs.blocker.call("itself"), *(jobs.quick.call(n) for n in range(100))]
    )
    project.work("--concurrency", 32)
    project.wait_for("blocking")
    wait_until(lambda: project.json("status")["queues"][0]["running"] == 1)
    assert project.run("health").stdout.startswith("healthy")

    project.drain()

    assert starts(project) == dict.fromkeys(range(100), 1)
    assert {each.status() for each in others} == {"succeeded"}
    project.flag("go")
    blocker.result(30)
    jobs.quick.dispatch(100).result(30)


@pytest.mark.parametrize("how", ["itself", "in a task", "in a greenlet", "under uvloop"])
def test_a_job_that_blocks_the_loop_times_out_and_its_neighbour_does_not(project, how):
    jobs = blocked_app(project, timeout=6, neighbours=4)
    project.work("--concurrency", 4, env={"HOW": how}).ready()
    neighbour, blocker = jobs.app.dispatch_many([jobs.neighbour.call(), jobs.blocker.call(how)])

    failure = failure_of(blocker)

    assert failure.cause == "timeout" and "in block" in failure.traceback
    neighbour.result(30)


def test_an_overdue_job_that_never_lets_go_of_the_loop_does_not_keep_its_runner_for_good(project):
    jobs = blocked_app(project, timeout=0.5, neighbours=0)
    neighbour, blocker = jobs.app.dispatch_many([jobs.neighbour.call(), jobs.blocker.call("in C")])
    project.work("--concurrency", 4)
    assert (failure_of(blocker).cause, failure_of(neighbour).cause) == ("timeout", "crash")


def test_many_short_blocks_do_not_time_a_neighbour_out(project):
    jobs = project.define("""
        @app.job
        async def chopper():
            while not (HOME / "journal").exists():
                time.sleep(0.08)
                await asyncio.sleep(0)

        @app.job(timeout=3)
        async def neighbour():
            try:
                for _ in range(60):
                    await asyncio.sleep(0)
            finally:
                note("over")
    """)
    handles = jobs.app.dispatch_many([jobs.neighbour.call(), jobs.chopper.call()])
    project.drain("--concurrency", 2)
    assert [each.status() for each in handles] == ["succeeded"] * 2


def test_a_job_that_blocks_again_as_it_unwinds_is_stopped_without_its_neighbour(project):
    jobs = project.define("""
        from concurrent.futures import ThreadPoolExecutor

        @app.job(timeout=0.5)
        async def blocker():
            with ThreadPoolExecutor() as pool:
                pool.submit(time.sleep, 600).result()

        @app.job
        async def neighbour():
            await asyncio.sleep(1)
    """)
    neighbour, blocker = jobs.app.dispatch_many([jobs.neighbour.call(), jobs.blocker.call()])
    project.work("--concurrency", 2)
    assert (failure_of(blocker).cause, neighbour.result(0)) == ("timeout", None)


def test_an_ending_stands_though_the_job_has_left_a_thread_that_must_be_killed(project):
    jobs = project.define("""
        @app.job(tries=3, backoff=0, timeout=1)
        async def charge():
            note("start", n=0)
            try:
                await asyncio.wait_for(asyncio.to_thread(time.sleep, 600), 0.1)
            except TimeoutError:
                raise Fail("the card may have been charged") from None
    """)
    handle = jobs.charge.dispatch()
    assert "Fail: the card may have been charged" in project.drain()
    assert (failure_of(handle).error_type, starts(project)) == ("Fail", {0: 1})


def test_a_task_that_an_ended_job_has_left_times_nobody_out(project):
    jobs = project.define("""
        async def block():
            await asyncio.sleep(0.2)
            time.sleep(4)
            note("over")

        @app.job
        async def careless():
            asyncio.get_running_loop().create_task(block())

        @app.job(timeout=3)
        async def neighbour():
            while not (HOME / "journal").exists():
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.3)
    """)
    handles = jobs.app.dispatch_many([jobs.careless.call(), jobs.neighbour.call()])
    project.drain("--concurrency", 2)
    assert [each.status() for each in handles] == ["succeeded"] * 2


def test_a_coroutine_that_fails_leaves_alone_what_is_not_its_own(project):
    jobs = project.define("""
        async def client():
            await asyncio.gather(asyncio.sleep(600), asyncio.sleep(600))

        tasks = []

        @app.job(timeout=0.5)
        async def slow():
            tasks.append(asyncio.create_task(client()))
            await asyncio.sleep(600)

        @app.job
        async def neighbour():
            child = await asyncio.create_subprocess_exec("sleep", "60")
            while not (HOME / "go").exists():
                await asyncio.sleep(0.01)
            child.kill()
            return tasks[0].done()
    """)
    slow, neighbour = jobs.app.dispatch_many([jobs.slow.call(), jobs.neighbour.call()])
    project.work("--concurrency", 2)
    assert failure_of(slow).error == "timed out after 500ms"
    project.flag("go")
    assert neighbour.result(30) is False


def test_a_thread_does_not_time_out_because_its_neighbour_kept_the_gil(project):
    jobs = project.define("""
        import ctypes

        @app.job(timeout=3)
        def neighbour():
            note("neighbour")
            until("released")
            time.sleep(0.3)

        @app.job
        def hog():
            until("journal")
            ctypes.PyDLL(None).sleep(4)
            (HOME / "released").touch()
    """)
    handles = jobs.app.dispatch_many([jobs.neighbour.call(), jobs.hog.call()])
    project.drain("--concurrency", 2)
    assert [each.status() for each in handles] == ["succeeded"] * 2


@pytest.mark.parametrize("sabotage", ["asyncio.get_running_loop().stop()", "cancel_the_rest()"])
def test_a_job_that_tears_down_the_loop_loses_no_slot_and_no_claimed_job(project, sabotage):
    jobs = project.define(f"""
        def cancel_the_rest():
            for task in asyncio.all_tasks() - {{asyncio.current_task()}}:
                task.cancel()

        @app.job
        async def job(n: int):
            note("start", n=n)
            if n == 0:
                {sabotage}
    """)
    jobs.app.dispatch_many(jobs.job.call(n) for n in range(10))
    project.drain("--concurrency", 4)
    assert starts(project) == dict.fromkeys(range(10), 1)
    assert project.json("status")["failed"] == 0


def test_hanging_threads_beside_long_jobs_leave_at_most_twice_the_runners(project):
    jobs = project.define("""
        @app.job(timeout=0.3)
        def hanging():
            time.sleep(600)

        @app.job(timeout=0)
        def long():
            note("long")
            until("go")
    """)
    calls = [jobs.hanging.call(), jobs.long.call()]
    handles = jobs.app.dispatch_many(calls * 4)
    worker = project.work("--concurrency", 2).wait_for_output("no new runner can start")
    assert len(worker.runners()) == len(project.journal("long")) == 2
    wait_until(lambda: "takes no jobs" in project.run("health", code=None).stdout)

    project.flag("go")

    assert [failure_of(each).cause for each in handles[::2]] == ["timeout"] * 4
    assert [each.result(30) for each in handles[1::2]] == [None] * 4


def test_a_thread_that_returns_after_its_deadline_has_timed_out(project):
    jobs = project.define("""
        @app.job(timeout=0.3)
        def late():
            until("go")

        @app.job
        def neighbour():
            until("go")
    """)
    late, neighbour = jobs.late.dispatch(), jobs.neighbour.dispatch()
    project.work("--concurrency", 2).wait_for_output("replacing runner")
    project.flag("go")
    assert failure_of(late).cause == "timeout"
    neighbour.result(30)


HOSTILE_ERRORS = {
    "getattr": "def __getattr__(self, name): raise KeyError(name)",
    "str": "def __str__(self): raise SystemExit",
    "class": "__class__ = property(lambda self: 1 / 0)",
    "bool": "def __bool__(self): raise KeyError",
}


@pytest.mark.parametrize("concurrency", [1, 2])
@pytest.mark.parametrize("how", HOSTILE_ERRORS)
def test_an_exception_that_raises_when_looked_at_is_an_ordinary_failure(project, how, concurrency):
    jobs = project.define(f"""
        class ApiError(Exception):
            {HOSTILE_ERRORS[how]}

        @app.job(tries=2, backoff=0)
        def plain():
            note("ran")
            raise ApiError("status 500")

        @app.job(tries=2, backoff=0)
        async def coroutine():
            plain()

        @app.on(events.JobRetrying)
        def listener(event):
            raise event.exception
    """)
    handles = [jobs.plain.dispatch(), jobs.coroutine.dispatch()]
    project.drain("--concurrency", concurrency)
    for failure in map(failure_of, handles):
        assert (failure.cause, failure.error_type, failure.attempts) == ("exception", "ApiError", 2)
        assert how != "getattr" or (
            "status 500" in failure.error and "in plain" in failure.traceback
        )
    assert len({entry["pid"] for entry in project.journal("ran")}) == 1


def test_memory_limit_kills_the_job_that_passes_it_and_none_for_an_earlier_leak(project):
    jobs = project.define("""
        leaked = []

        @app.job
        def take(megabytes: int):
            leaked.append(b"x" * megabytes * 2**20)
            time.sleep(0.3 if megabytes < 300 else 600)
    """)
    greedy, *modest = jobs.app.dispatch_many(map(jobs.take.call, (400, 90, 90, 90, 90)))
    project.drain("--memory-limit", "300MB")
    failure = failure_of(greedy)
    assert failure.cause == "crash" and "over --memory-limit (300 MB)" in failure.error
    assert {each.status() for each in modest} == {"succeeded"}


def test_a_memory_limit_below_the_apps_own_size_is_refused(project):
    handle = project.define("@app.job\ndef job(): pass").job.dispatch()
    assert "raise --memory-limit" in project.run("work", "--memory-limit", 5, code=1).stderr
    assert handle.status() == "ready"


STRAY = """
import psutil

def start_child():
    if current_job().attempt == 2:
        child = psutil.Process(json.loads((HOME / "journal").read_text())["child"])
        return child.status()
    note("start", child=subprocess.Popen(["sleep", "60"], start_new_session=True).pid)

def or_gone(look):
    try:
        return look()
    except psutil.NoSuchProcess:
        return "zombie"

@app.job(tries=2, backoff=0.2, timeout=TIMEOUT)
def plain():
    return or_gone(start_child) or time.sleep(600)

@app.job(tries=2, backoff=0.2, timeout=TIMEOUT)
async def coroutine():
    return or_gone(start_child) or await asyncio.sleep(600)
"""


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux shows which process started another")
@pytest.mark.parametrize(
    "blow", ["timeout", "shared timeout", "crash", "dead worker", "stopped worker"]
)
def test_a_subprocess_in_a_session_of_its_own_has_stopped_before_the_retry(project, blow):
    jobs = project.define(STRAY.replace("TIMEOUT", "1" if "timeout" in blow else "0"))
    handle = (jobs.coroutine if "shared" in blow else jobs.plain).dispatch()
    worker = project.work("--retry-after", 3, "--concurrency", 2 if "shared" in blow else 1)
    [start] = project.wait_for("start")
    if blow == "crash":
        os.kill(start["pid"], signal.SIGSEGV)
    elif "worker" in blow:
        project.work("--retry-after", 3).ready()
        worker.signal(signal.SIGKILL if blow == "dead worker" else signal.SIGSTOP)
    assert handle.result(40) == ("stopped" if blow == "stopped worker" else "zombie")
