"""Only Redis's clock counts."""

import time

from tests.support import wait_until

# Python loads this before anything else, in a worker and in each process under it.
WRONG_CLOCK = """
import os, time
skew, real = int(os.environ["SKEW"]), time.time
time.time = lambda: real() + skew
time.time_ns = lambda: int(time.time() * 1e9)
"""


def test_clocks_that_are_ten_minutes_off_reclaim_nothing_and_keep_delays_and_limits(project):
    jobs = project.define(
        """
        @app.job(queue="long")
        def long():
            note("long")
            until("go")

        @app.job
        def later(name: str):
            note(name, clock=time.monotonic())

        @app.job(limits=[RateLimit("api", 2, per=300)])
        def limited():
            note("limited")
        """
    )
    (project.path / "site").mkdir()
    (project.path / "site" / "sitecustomize.py").write_text(WRONG_CLOCK)
    slow, fast = ({"PYTHONPATH": str(project.path / "site"), "SKEW": s} for s in ("-600", "600"))
    lease = 3
    behind = project.work("--retry-after", lease, env=slow)
    handle = jobs.long.dispatch()
    assert project.wait_for("long")[0]["at"] < time.time() - 500
    ahead = project.work("--retry-after", lease, env=fast).ready()

    began = time.monotonic()
    producer = project.python(
        f"""
        later.using(delay=300).dispatch("distant")
        later.using(delay={lease + 1}).dispatch("soon")
        app.dispatch_many(limited.call() for _ in range(4))
        """,
        env=slow,
    )
    assert producer.wait() == 0
    soon = project.wait_for("soon")[0]
    assert soon["at"] > time.time() + 500
    assert soon["clock"] >= began + lease + 1

    assert handle.status() == "running"
    project.flag("go")
    handle.result(30)
    wait_until(lambda: jobs.app.total_size() == 3)
    assert [len(project.journal(what)) for what in ("long", "limited", "distant")] == [1, 2, 0]

    project.run("restart", "--wait", env=slow)
    assert (behind.wait(), ahead.wait()) == (0, 0)
