import asyncio
import pickle

import pytest

from qworker import Fail, JobError, Release, current_job
from qworker.errors import MissingExtra


def copied(error):
    return pickle.loads(pickle.dumps(error))


def test_a_job_error_can_be_pickled(app, queue):
    @app.job
    def charge():
        raise ValueError("declined")

    handle = charge.dispatch()
    queue.drain(raise_errors=False)
    with pytest.raises(JobError) as caught:
        handle.result()
    sent, back = caught.value, copied(caught.value)
    assert (str(back), back.status, back.failure) == (str(sent), sent.status, sent.failure)
    assert "declined" in repr(back.failure)


def test_a_missing_extra_can_be_pickled():
    error = MissingExtra("dashboard", ImportError("no starlette"))
    assert str(copied(error)) == str(error)


async def raise_together(errors):
    async def throw(error):
        raise error

    async with asyncio.TaskGroup() as group:
        for error in errors:
            group.create_task(throw(error))


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ([KeyError()], [1]),
        ([Fail("a"), Fail("b")], [1]),
        ([OSError(), Fail("a")], [1]),
        ([OSError(), ExceptionGroup("inner", [OSError(), KeyError()])], [1]),
        ([OSError(), OSError()], [1, 2, 3]),
        ([OSError(), Release()], [1, 2, 3]),
    ],
)
def test_a_task_group_gives_up_if_any_of_its_tasks_does(app, queue, errors, expected):
    attempts = []

    @app.job(tries=3, backoff=0, fail_on=KeyError)
    async def fetch():
        attempts.append(current_job().attempt)
        await raise_together(errors)

    fetch.dispatch()
    queue.drain(raise_errors=False)
    assert attempts == expected


def test_a_task_group_of_releases_waits_for_the_longest(app, queue):
    attempts = []

    @app.job
    async def fetch():
        attempts.append(current_job().attempt)
        if len(attempts) == 1:
            await raise_together([Release(60), Release(600)])

    fetch.dispatch()
    queue.drain()
    queue.travel(100)
    queue.drain()
    assert attempts == [1]
    queue.travel(600)
    queue.drain()
    assert attempts == [1, 1]
