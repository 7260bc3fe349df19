import asyncio
import contextlib
import dataclasses
import enum
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import pydantic
import pytest
from click.testing import CliRunner

from qworker import Fail, InvalidArguments, JobError, QworkerError, SignalTimeout, current_job
from qworker.admin import failed, jobs
from qworker.cli import steps as commands
from qworker.store.format.steps import MOST_STEPS
from qworker.testing import fake
from tests.support.store import command_behind


@dataclasses.dataclass
class Approval:
    by: str


@dataclasses.dataclass
class Rejection:
    by: str


class Colour(enum.Enum):
    RED = "red"


class Form(pydantic.BaseModel):
    day: date
    pin: pydantic.SecretStr


FORM = Form(day=date(2027, 1, 8), pin="4111")


@pytest.fixture
def waiter(app, ran):
    def waiter(tries=1, **options):
        def job():
            ran.append(current_job().receive("go", **options))

        return app.job(job, tries=tries, backoff=0).dispatch()

    return waiter


@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize(
    ("kind", "sent", "received"),
    [
        (Approval, Approval("ops"), Approval("ops")),
        (Approval, {"by": "ops"}, Approval("ops")),
        (Approval | Rejection, Rejection("ops"), Rejection("ops")),
        (list[Approval], (Approval("ops"),), [Approval("ops")]),
        (dict[str, date], {"day": date(2027, 1, 8)}, {"day": date(2027, 1, 8)}),
        (dict[str, int], {"$type": 1, "$value": 2}, {"$type": 1, "$value": 2}),
        (Colour, "red", Colour.RED),
        (Literal["yes", "no"], "no", "no"),
        (float, 1, 1.0),
        (Form, FORM, FORM),
        (str | None, None, None),
        pytest.param(str, "é" * 100_000, "é" * 100_000, id="large"),
    ],
)
def test_a_signal_arrives_as_the_declared_type_whenever_it_is_sent(
    queue, waiter, ran, stored, is_early, kind, sent, received
):
    handle = waiter(type=kind)
    if not is_early:
        queue.drain()
        assert handle.status() == "blocked"
    assert handle.signal("go", sent) is True
    queue.drain()
    assert (ran, type(ran[0]), stored()) == ([received], type(received), [])


def test_without_a_type_it_arrives_as_it_was_sent(queue, waiter, ran):
    asyncio.run(waiter().asignal("go", {"answer": Approval("ops")}))
    queue.drain()
    assert ran == [{"answer": Approval("ops")}]


def test_a_class_that_cannot_be_imported_is_found_by_its_name(queue, waiter, ran):
    theirs, ours = (dataclasses.make_dataclass("Local", ["by"]) for _ in range(2))
    waiter(type=Approval | ours).signal("go", theirs("ops"))
    queue.drain()
    assert ran == [ours("ops")]


def test_the_first_of_a_name_wins_and_others_wake_nobody(queue, waiter, ran):
    handle = waiter()
    queue.drain()
    assert handle.signal("other") and handle.status() == "blocked"
    assert [handle.signal("go", n) for n in (1, 2)] == [True, False]
    assert queue.drain() == 1
    assert ran == [1]


def test_a_signal_between_the_asking_and_the_suspension_is_not_lost(app, queue):
    @app.job
    def job() -> int:
        try:
            return current_job().receive("go")
        finally:
            app.handle(current_job().id).signal("go", 7)

    handle = job.dispatch()
    queue.drain()
    assert handle.result(0) == 7


def test_a_timeout_is_raised_in_every_run_and_a_late_signal_is_not_taken(app, queue, ran):
    @app.job
    def job():
        with contextlib.suppress(SignalTimeout):
            ran.append(current_job().receive("go", timeout=10))
        current_job().sleep("pause", 10)

    handle = job.dispatch()
    queue.drain()
    queue.travel(9)
    assert handle.status() == "blocked"
    queue.travel(1)
    assert handle.signal("go") is False
    queue.drain()
    assert handle.signal("go") is False
    queue.travel(10)
    queue.drain()
    assert (handle.status(), ran) == ("succeeded", [])


@pytest.mark.parametrize("gives_up", [False, True])
def test_a_job_that_has_failed_for_a_timeout_waits_anew_when_retried(app, queue, gives_up):
    @app.job(tries=5, backoff=0)
    def job() -> int:
        try:
            return current_job().receive("go", timeout=10)
        except SignalTimeout:
            if gives_up:
                raise Fail("nobody answered")  # noqa: B904
            raise

    handle = job.dispatch()
    queue.drain()
    queue.travel(10)
    queue.drain(raise_errors=False)
    assert [failure.attempts for failure in queue.failures] == [1]
    with pytest.raises(JobError, match="retry it first"):
        handle.signal("go", 1)
    failed.retry(app.store, [[handle.id]])
    queue.drain()
    assert handle.signal("go", 2)
    queue.drain()
    assert handle.result(0) == 2


@pytest.mark.parametrize("wrong", [Rejection("ops"), {"by": 5}, "yes", None])
def test_a_waiting_job_is_spared_a_signal_of_the_wrong_type(queue, waiter, ran, wrong):
    handle = waiter(type=Approval)
    queue.drain()
    with pytest.raises(InvalidArguments, match="the signal 'go'"):
        handle.signal("go", wrong)
    assert handle.signal("go", Approval("ops"))
    queue.drain()
    assert ran == [Approval("ops")]


def test_an_early_signal_of_the_wrong_type_fails_its_job_and_can_be_replaced(
    app, queue, waiter, ran
):
    handle = waiter(type=Approval, tries=3)
    handle.signal("go", Rejection("ops"))
    with pytest.raises(InvalidArguments, match=r"Rejection.*Approval.*send another"):
        queue.drain()
    [step] = jobs.show(app.store, handle.id).steps
    assert (step.status, step.result) == ("refused", {"by": "ops"})
    assert handle.signal("go", Approval("ops"))
    failed.retry(app.store, [[handle.id]])
    queue.drain()
    assert ran == [Approval("ops")]


def test_a_signal_that_cannot_be_taken_gets_an_error(app, queue, waiter):
    handle = waiter()
    with pytest.raises(InvalidArguments, match="max_payload"):
        handle.signal("go", "x" * 2**20)
    with pytest.raises(InvalidArguments, match="of type object"):
        handle.signal("go", object())
    handle.cancel()
    with pytest.raises(JobError, match="has ended as cancelled"):
        handle.signal("go")
    with pytest.raises(JobError, match="is unknown"):
        app.handle("0" * 20).signal("go")


def test_a_job_that_is_full_of_signals_still_takes_the_one_that_it_waits_for(app, queue, waiter):
    handle = waiter()
    queue.drain()
    fields = (word for n in range(MOST_STEPS) for word in (f"receive:{n}", b"\x80"))
    command_behind(app, "HSET", f"qworker:{{{app.name}}}:steps:{handle.id}", *fields)
    with pytest.raises(QworkerError, match="10,000 steps and signals"):
        handle.signal("another")
    assert handle.signal("go")


@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize(
    ("kind", "typed", "received"),
    [
        (str, "123456", "123456"),
        (str, '"quoted"', "quoted"),
        (bool, "yes", True),
        (int, "-5", -5),
        (Decimal, "12345678901234567.89", Decimal("12345678901234567.89")),
        (Approval, ' {"by": "ops"}\n', Approval("ops")),
        (Any, "word", "word"),
    ],
)
def test_the_command_reads_a_value_by_its_type_whenever_it_is_sent(
    app, queue, waiter, ran, monkeypatch, is_early, kind, typed, received
):
    monkeypatch.setattr(commands, "open_app_if_named", lambda: (app.store, app))
    handle = waiter(type=kind)
    if not is_early:
        queue.drain()
    sent = CliRunner().invoke(commands.signal, [handle.id, "go", typed])
    assert (sent.exit_code, sent.output) == (0, "Sent.\n")
    queue.drain()
    assert ran == [received]


def test_a_secret_in_a_signal_is_never_shown(app, queue, waiter, ran):
    handle = waiter(type=Form)
    handle.signal("go", {"day": "2027-01-08", "pin": "4111"})
    for _ in range(2):
        assert [step.result for step in jobs.show(app.store, handle.id).steps] == ["[redacted]"]
        queue.drain()
    assert ran == [FORM]


def test_one_retry_opens_every_timeout_but_those_that_a_step_rests_on(app, queue, ran, do):
    @app.job
    async def job() -> list[int]:
        job = current_job()
        try:
            await job.areceive("first", timeout=0)
        except SignalTimeout:
            await job.astep("make up", do, "made up")
        return await asyncio.gather(*(job.areceive(n, timeout=t) for n, t in (("a", 5), ("b", 9))))

    handle = job.dispatch()
    queue.drain()
    for _ in range(2):
        queue.travel(5)
        queue.drain(raise_errors=False)
    steps = jobs.show(app.store, handle.id).steps
    assert [step.status for step in steps] == ["timed out", "succeeded", *["timed out"] * 2]
    failed.retry(app.store, [[handle.id]])
    assert [handle.signal("first"), handle.signal("a", 1)] == [False, True]
    queue.drain()
    assert handle.signal("b", 2)
    queue.drain()
    assert (handle.result(0), ran) == ([1, 2], ["made up"])


def test_fake_records_signals(app, waiter):
    with fake(app) as queue:
        handle = waiter()
        assert [handle.signal("go", Approval(by)) for by in ("a", "b")] == [True, False]
        assert queue.signals(handle.id) == {"go": Approval("a")}
