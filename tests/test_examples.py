"""Runs the small examples and the demo as a reader would."""

import contextlib
import os
import runpy
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from qworker.testing import sandbox
from tests.support import wait_until

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def python(project):
    def run(*arguments):
        process = project.start(sys.executable, *arguments)
        assert process.wait() == 0
        return process.output.splitlines()

    return run


def test_an_invoice_saved_three_times_syncs_once_with_its_latest_total(python):
    lines = python(EXAMPLES / "invoice_sync.py")

    assert lines.count("saved invoice 1: already queued") == 2
    assert lines[4:] == ["synced invoice 1, total 150", "synced invoice 2, total 80"]


def test_a_balance_waits_for_its_lock_and_holds_up_no_other(python):
    assert python(EXAMPLES / "balance_recalculation.py") == [
        "user 2 has 50",
        "the job of user 1 is blocked",
        "user 1 has 75",
    ]


def test_the_time_travel_tests_of_the_analytics_api_pass(python):
    lines = python("-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLES / "analytics_api")

    assert "2 passed" in lines[-1]


def test_webhooks_keep_their_order_through_an_outage(python):
    lines = python("-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLES / "ordered_webhooks")

    assert "1 passed" in lines[-1]


def test_a_video_is_paid_for_once_and_waits_for_its_approval(python):
    lines = python("-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLES / "video_approval")

    assert "2 passed" in lines[-1]


def test_tenants_share_a_budget_of_tokens_by_their_weights(python):
    assert python(EXAMPLES / "token_budget.py") == [
        "minute 1: acme 20,000",
        "minute 2: acme 5,000, globex 15,000",
        "minute 3: acme 4,000, globex 14,000, initech 2,000",
    ]


def test_requests_that_miss_the_sales_summary_together_cause_one_query(python):
    lines = python(EXAMPLES / "sales_summary.py")

    queries = [line for line in lines if line.startswith("querying")]
    assert queries == ["querying the sales of team 1", "querying the sales of team 2"]


def test_the_sales_view_answers_503_while_a_slow_query_runs():
    example = runpy.run_path(EXAMPLES / "sales_summary.py", run_name="sales_summary")
    view, has_begun, may_end = example["summary_view"], threading.Event(), threading.Event()

    def slow_query(_):
        has_begun.set()
        may_end.wait(30)
        return example["Summary"](orders=1, revenue=2)

    with sandbox(example["app"]), ThreadPoolExecutor() as requests:
        first = requests.submit(view, 1, slow_query)
        assert has_begun.wait(30)
        refused = view(1)
        may_end.set()

        assert refused[:2] == (503, {"Retry-After": "5"})
        assert first.result()[::2] == view(1)[::2] == (200, '{"orders": 1, "revenue": 2}')


def test_the_row_import_resumes_from_its_checkpoint(python):
    assert python(EXAMPLES / "row_import.py") == [
        "starting at row 0, on attempt 1",
        "a deploy came; the job is ready again",
        "starting at row 300, on attempt 1",
        "read 1000 rows, and the table has 1000",
    ]


def test_the_listener_counts_each_deploys_interruptions(python):
    assert python(EXAMPLES / "interruption_counter.py")[-1] == "{'v1': 1, 'v2': 1, 'v3': 0}"


def test_the_readme_lists_every_example():
    readme = (EXAMPLES / "README.md").read_text()
    names = [path.name for path in EXAMPLES.glob("[a-z]*")]

    assert names
    assert [name for name in names if f"]({name}" not in readme] == []


def start_demo(project):
    folder = project.path / "tmp"
    folder.mkdir()
    env = {"TMPDIR": str(folder), "QWORKER_QUEUE": "another"}
    return project.start(sys.executable, EXAMPLES / "demo/story.py", env=env), folder


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] if process.cwd().startswith(str(folder)) else []
    return found


def test_the_demo_tells_every_user_and_leaves_the_readers_queue_alone(project, server):
    demo, folder = start_demo(project)

    assert demo.wait() == 0

    before, after = demo.output.split("$ qworker failed retry all")
    assert "ana  done" in before
    assert "february report (exception)" in before and "yearly report (crash)" in before
    assert all(f"{user}  done" in after for user in ("ana", "ben", "cho"))
    assert server.keys_of("demo") == set()
    assert list(folder.iterdir()) == []
    wait_until(lambda: not processes_in(folder))


@pytest.mark.parametrize("moment", ["$ qworker dispatch", "$ qworker work"])
def test_the_demo_cleans_up_after_ctrl_c(project, moment):
    demo, folder = start_demo(project)
    demo.wait_for_output(moment)

    os.killpg(demo.pid, signal.SIGINT)

    assert demo.wait() == 130
    assert "KeyboardInterrupt" not in demo.output
    assert list(folder.iterdir()) == []
    wait_until(lambda: not processes_in(folder))
