"""What one job does to its process does not fail the next."""

import pytest

JOBS = """
import io, resource, socket, tempfile, threading

os.environ["SETTING"] = "right"
STARTED_IN, kept = os.getcwd(), []

def leak_files():
    try:
        while True:
            kept.append(os.open(os.devnull, os.O_RDONLY))
    except OSError:
        pass

@app.on(events.WorkerStarted)
def few_files(_):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

@app.job
def vandal(code: str):
    note("vandal")
    exec(code)

def depth(n):
    return n and depth(n - 1)

@app.job
def victim():
    print("to stdout", sys.stdout.mode, "é", "x" * 200_000)
    print("to stderr", file=sys.stderr)
    subprocess.run(["sh", "-c", "echo from a subprocess"], check=True)
    assert (os.getcwd(), os.environ["SETTING"]) == (STARTED_IN, "right")
    assert socket.getdefaulttimeout() is None and os.umask(0o022) != 0o777
    assert signal.getsignal(signal.SIGPIPE) == signal.SIG_IGN
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
    depth(500)
    with tempfile.TemporaryFile() as file:
        file.write(b"x" * 100_000)
    note("victim")
"""

MENDED = [
    "sys.stdout.close(); sys.stderr.close()",
    "with sys.stdout.buffer: pass",
    "sys.stdout = io.TextIOWrapper(sys.stdout.detach()); sys.stdout.close()",
    "sys.stdout = open(os.devnull, 'w'); sys.stdout.close()",
    "sys.stdout = sys.stderr = None",
    "sys.stdout = io.StringIO()",
    "os.set_blocking(1, False); sys.stdout.reconfigure(encoding='ascii')",
    "import wave; os.chdir(tempfile.mkdtemp(dir=HOME)); os.rmdir(os.getcwd())",
    "os.chdir('/'); os.umask(0o777)",
    "import wave; os.environ.clear()",
    "import httpx; os.environ['SETTING'] = 'wrong'; sys.stdout = io.StringIO()",
    "sys.setrecursionlimit(150); socket.setdefaulttimeout(0.001)",
    "signal.alarm(100); signal.signal(signal.SIGPIPE, signal.SIG_DFL)",
]
REPLACED = [
    "os.close(1)",
    "os.close(1); os.close(2); kept.append(open(HOME / 'data', 'w'))",
    "os.dup2(os.open('/dev/null', os.O_RDONLY), 1)",
    "resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))",
    "leak_files()",
]


def run_both(project, code, *options):
    jobs = project.define(JOBS)
    handles = jobs.app.chain(jobs.vandal.call(code), jobs.victim.call()).dispatch()
    output = project.drain(*options)
    assert handles.status() == "succeeded", output[-3000:]
    assert all(text in output for text in ("to stdout", "to stderr", "from a subprocess"))
    vandal, victim = project.journal()
    return vandal["pid"] == victim["pid"]


@pytest.mark.parametrize("code", MENDED)
def test_a_runner_is_mended(project, code):
    assert run_both(project, code)


@pytest.mark.parametrize("code", REPLACED)
def test_a_runner_that_cannot_be_mended_is_replaced(project, code):
    assert not run_both(project, code)
    assert not (project.path / "data").exists() or (project.path / "data").read_text() == ""


@pytest.mark.parametrize("options", [["--json"], ["--concurrency", 3]])
@pytest.mark.parametrize(
    "code", [MENDED[0], MENDED[3], MENDED[7], MENDED[8], "signal.alarm(100)", REPLACED[0]]
)
def test_the_same_holds_for_other_kinds_of_runner(project, code, options):
    run_both(project, code, *options)


def test_what_a_module_sets_up_as_a_job_imports_it_stays(project):
    (project.path / "lazy.py").write_text("import os\nos.environ['PATH'] += ':/opt/tool'\n")
    jobs = project.define("""
        @app.job
        def job():
            import lazy
            return os.environ["PATH"]
    """)
    handles = jobs.app.dispatch_many(jobs.job.call() for _ in range(3))
    project.drain()
    assert all(each.result(0).endswith(":/opt/tool") for each in handles)


def test_a_running_jobs_own_changes_stay_until_it_has_ended(project):
    jobs = project.define("""
        @app.job(timeout=0)
        def long():
            until("end")

        @app.job
        def mover():
            os.chdir("/")
            note("moved")
            until("go")
            return os.getcwd()

        @app.job
        def look():
            return os.getcwd()
    """)
    project.work("--concurrency", 3)
    mover = jobs.mover.dispatch()
    project.wait_for("moved")
    jobs.look.dispatch().result(30)
    jobs.long.dispatch()
    jobs.look.dispatch().result(30)
    project.flag("go")
    assert mover.result(30) == "/"
    assert jobs.look.dispatch().result(30) == str(project.path)


def test_jobs_wait_when_the_system_gives_no_more_threads(project):
    jobs = project.define("""
        import threading

        @app.job
        def job(n: int):
            note("ran", n=n)

        @app.on(events.WorkerStarted)
        def refuse_threads(_):
            start = threading.Thread.start

            def start_unless_a_job(thread):
                if thread.name == "qworker-job" and not (HOME / "refused").exists():
                    (HOME / "refused").touch()
                    raise RuntimeError("can't start new thread")
                start(thread)

            threading.Thread.start = start_unless_a_job
    """)
    jobs.app.dispatch_many(jobs.job.call(n) for n in range(5))
    assert "no more threads" in project.drain("--concurrency", 3)
    assert sorted(entry["n"] for entry in project.journal("ran")) == list(range(5))


def test_a_job_that_tidies_up_after_itself_is_left_to_it_beside_others(project):
    jobs = project.define("""
        import contextlib

        @app.job(limits=[WithoutOverlapping("process")])
        def tidy(n: int):
            os.environ[f"KEY_{n}"] = "secret"
            try:
                with contextlib.chdir(HOME / "elsewhere"):
                    time.sleep(0.1)
                    return [os.getcwd(), [name for name in os.environ if name.startswith("KEY_")]]
            finally:
                del os.environ[f"KEY_{n}"]

        @app.job
        def neighbour():
            time.sleep(0.03)
    """)
    (project.path / "elsewhere").mkdir()
    handles = jobs.app.dispatch_many(map(jobs.tidy.call, range(5)))
    jobs.app.dispatch_many(jobs.neighbour.call() for _ in range(40))
    project.drain("--concurrency", 3)
    expected = [[str(project.path / "elsewhere"), [f"KEY_{n}"]] for n in range(5)]
    assert [each.result(0) for each in handles] == expected


def test_what_the_apps_own_thread_sets_stays_even_during_a_job(project):
    jobs = project.define("""
        import threading

        os.environ["TOKEN"] = "old"

        def refresh():
            until("journal")
            os.environ["TOKEN"] = "new"

        app.on(events.WorkerStarted)(lambda _: threading.Thread(target=refresh).start())

        @app.job
        def job():
            note("ran", token=os.environ["TOKEN"])
            while os.environ["TOKEN"] == "old":
                time.sleep(0.01)
    """)
    jobs.app.dispatch_many(jobs.job.call() for _ in range(2))
    project.drain("--timeout", 10)
    assert [entry["token"] for entry in project.journal()] == ["old", "new"]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_coroutine_leaves_no_handler_and_no_dead_pool_behind(project, concurrency):
    jobs = project.define("""
        @app.job
        async def vandal():
            signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
            await asyncio.get_running_loop().shutdown_default_executor()

        @app.job
        async def victim():
            assert signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
            await asyncio.to_thread(time.sleep, 0)
    """)
    chain = jobs.app.chain(jobs.vandal.call(), jobs.victim.call()).dispatch()
    project.drain("--concurrency", concurrency)
    assert chain.status() == "succeeded"


def test_a_profiler_and_the_apps_own_alarm_go_on_after_a_job(project):
    jobs = project.define("""
        import itertools, pickle

        ticks = itertools.count()

        def tick(*_):
            next(ticks)
            signal.setitimer(signal.ITIMER_REAL, 0.02)

        @app.on(events.WorkerStarted)
        def start_ticking(_):
            signal.signal(signal.SIGALRM, tick)
            tick()

        class Shell:
            cd = os.chdir

        @app.job
        def job():
            Shell().cd("/")
            assert pickle.loads(pickle.dumps(os.chdir)) is os.chdir
            if signal.getsignal(signal.SIGPROF) == signal.SIG_DFL:
                signal.signal(signal.SIGPROF, lambda *_: None)
                signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
            first, until = next(ticks), time.monotonic() + 0.5
            while time.monotonic() < until:
                pass
            assert next(ticks) > first + 1

        app.on(events.WorkerStopping)(lambda _: [signal.setitimer(n, 0) for n in range(3)])
    """)
    handles = jobs.app.dispatch_many(jobs.job.call() for _ in range(3))
    project.drain()
    assert [each.status() for each in handles] == ["succeeded"] * 3
