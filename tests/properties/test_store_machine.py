import os

import pytest
from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from qworker.util import ids
from tests.properties.machine import StoreMachine
from tests.support import wait_until
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer

EXAMPLES = int(os.environ.get("MACHINE_EXAMPLES", 25))
SEED = int(os.environ.get("MACHINE_SEED", 0))

PLAIN = ("plain", 0, 0, "a", 0)


@pytest.fixture(scope="module")
def make_machine(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("machine")) as server, Proxy(server.port) as proxy:
        # A Redis that has just started reclaims nothing.
        wait_until(lambda: server.client.info()["uptime_in_seconds"] >= 1)
        yield lambda: StoreMachine(server, proxy)
    # The machine seeds it, so that ids are the same in every run.
    ids.urandom = os.urandom


@pytest.fixture
def play(make_machine):
    """Takes the machine through given steps: each a rule's name and its arguments."""

    def play(*steps):
        machine = make_machine()
        for name, *arguments in steps:
            getattr(machine, name)(*arguments)
            machine.check()
        machine.teardown()

    return play


@pytest.mark.timeout(120 + 3 * EXAMPLES)
@pytest.mark.long
def test_no_order_of_requests_breaks_the_store(make_machine):
    # Shrinking would outlast the timeout, which would hide the failure.
    size = settings(max_examples=EXAMPLES, stateful_step_count=40, phases=[Phase.generate])
    run_state_machine_as_test(seed(SEED)(lambda: make_machine()), settings=size)


def test_a_dead_runner_gives_back_every_gated_job_of_one_claim(play):
    play(
        ("dispatch", [("pair", 0, 0, "a", 0), ("pair", 0, 0, "a", 0), ("rate", 0, 0, "a", 0)]),
        ("exchange", 0, ["go on"], 3, None),
        ("resend_exchange_late", 0),
        ("kill_runner", 0, ["begun"], "succeed"),
    )


def test_a_dead_runner_gives_back_the_jobs_of_its_earlier_claims(play):
    play(
        ("dispatch", [PLAIN] * 3),
        ("exchange", 0, ["go on"], 2, None),
        ("exchange", 0, ["succeed", "go on"], 1, None),
        ("kill_runner", 0, ["begun"], "succeed"),
    )


def test_a_member_that_was_stopped_and_resumed_starts_once(play):
    play(
        ("dispatch_workflow", ("batch", [PLAIN] * 9)),
        ("dispatch", [PLAIN]),
        ("exchange", 0, ["go on"], 1, "a"),
        ("exchange", 0, ["fail"], 0, "a"),
        ("retry_failed", None),
        ("exchange", 0, ["go on"], 30, "a"),
    )


def test_a_job_cancelled_between_its_claim_and_its_start_never_starts(play):
    play(
        ("dispatch", [PLAIN]),
        ("exchange", 0, ["go on"], 1, None),
        ("cancel_job", 0),
        ("kill_runner", 0, ["claimed"], "succeed"),
        ("exchange", 0, ["go on"], 1, None),
    )


def test_a_batch_too_large_for_one_script_stops_and_resumes(play):
    play(
        ("dispatch_wide_batch", PLAIN, 700),
        ("exchange", 0, ["go on"], 2, None),
        ("exchange", 0, ["fail", "retry"], 5, None),
        ("retry_failed", None),
        ("exchange", 1, ["go on"], 5, None),
        ("cancel_workflow", 0),
    )
