"""`failed retry --set`."""

import datetime

import pytest

from qworker import Ordered, Unique, current_job
from qworker.admin import corrections, jobs
from qworker.admin.questions import moment_of_question
from qworker.errors import InvalidArguments
from tests.support.store import command_behind


def correct(app, handle, *pairs):
    envelope = corrections.corrected(app, handle.id, pairs).envelope
    asked = moment_of_question(app.store)
    return corrections.retry_as(app, handle.id, envelope, fresh=False, asked=asked)


def test_keys_and_tags_follow_the_corrected_argument(app, queue):
    @app.job(unique=Unique("{n}"), ordered=Ordered("{n}", on_failure="hold"), tags=["n:{n}"])
    def invert(n: int, day: datetime.date):
        return f"{1 / n} on {day:%d}"

    handle = invert.using(tags=["own"], priority=3).dispatch(0, datetime.date(2027, 1, 31))
    queue.drain(raise_errors=False)
    held, rival = (invert.using(delay=60).dispatch(n, datetime.date.min) for n in (0, 2))

    assert correct(app, handle, "n=2").duplicates == {handle.id: rival.id}
    assert jobs.show(app.store, handle.id).args["n"] == 0 and held.status() == "blocked"
    assert correct(app, handle, "n=4").retried == 1
    view = jobs.show(app.store, handle.id)
    assert (view.tags, view.ordered_key, view.priority) == (["own", "n:4"], "4", 3)
    assert held.status() == "delayed" and invert.dispatch(4, datetime.date.min).duplicate
    queue.drain()
    assert handle.result() == "0.25 on 31"


def test_an_argument_may_grow_large_and_small_again_and_leaves_nothing(app, queue):
    @app.job
    def short(text: str, n: int):
        assert len(text) < 5
        return n

    handle = short.dispatch("x" * 40_000, 7)
    for text in ("y" * 50_000, ""):
        queue.drain(raise_errors=False)
        assert correct(app, handle, f'text="{text}"').retried == 1
        assert jobs.show(app.store, handle.id).args == {"text": text, "n": 7}
    queue.drain()
    assert handle.result() == 7 and not command_behind(app, "KEYS", "*payload*")


def test_what_does_not_fit_changes_nothing_and_a_secret_is_not_repeated(app, queue):
    @app.job(redact=["pin"])
    def pay(pin: int, amount: int):
        raise ValueError

    handle = pay.dispatch(1234, 5)
    queue.drain(raise_errors=False)
    for pair in ("amount=lots", "amont=5", "amount", "pin=sesame"):
        with pytest.raises(InvalidArguments) as caught:
            correct(app, handle, pair)
        assert "sesame" not in str(caught.value)
    assert handle.status() == "failed"
    correct(app, handle, "pin=4321")
    assert jobs.show(app.store, handle.id).args == {"pin": "[redacted]", "amount": 5}


def test_the_command_mends_an_argument_that_a_deploy_has_outdated(project):
    handle = project.define("@app.job\ndef job(n: str, old: int): pass").job.dispatch("seven", 1)
    project.write("@app.job\ndef job(n: int, unit: str): note('ran', n=n, unit=unit)")
    project.drain()
    assert "needs unit" in project.run("failed", "retry", handle.id, "--set", "n=7", code=2).stderr
    project.run("failed", "retry", "all", "--set", "n=7", code=2)
    done = project.run("failed", "retry", handle.id[:8], "--set", "n=7", "--set", "unit=kg")
    assert "leaves out old=1" in done.stderr
    project.drain()
    assert [(each["n"], each["unit"]) for each in project.journal()] == [(7, "kg")]


def test_a_secret_that_was_replaced_stays_hidden(app, queue):
    @app.job(redact=["password"])
    def log_in(password: str):
        raise ValueError(current_job().step("token", lambda: f"token of {password}"))

    handle = log_in.dispatch("sesame")
    for password in ("second", "third"):
        queue.drain(raise_errors=False)
        correct(app, handle, f"password={password}")
    queue.drain(raise_errors=False)
    assert jobs.show(app.store, handle.id).error == "ValueError: token of [redacted]"
