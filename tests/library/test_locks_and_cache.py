import asyncio
import dataclasses
from datetime import date

import pytest

from qworker import (
    App,
    InvalidArguments,
    LockLost,
    LockTimeout,
    StoreUnavailable,
    WithoutOverlapping,
)
from qworker.store.operations.gates import TakeLock, Turn
from qworker.store.operations.leases import Enrolment
from tests.support.servers import free_port


@dataclasses.dataclass
class Sales:
    day: date


def test_a_lock_is_exclusive_and_leaves_nothing_behind(app, server):
    with app.lock("a") as first:
        with pytest.raises(LockTimeout, match="'a' was still held"), app.lock("a", wait=0.05):
            pass
        with pytest.raises(ZeroDivisionError), app.lock("b"):
            raise ZeroDivisionError
    with app.lock("a") as second, app.lock("b"):
        assert second.token > first.token
    assert {key.split(":")[0] for key in server.keys_of(app.name)} == {"control", "receipt"}


def test_a_job_reenters_its_locks_and_still_holds_them_afterwards(app, queue):
    @app.job(limits=[WithoutOverlapping("key")])
    def job() -> bool:
        with app.lock("key") as outer, app.lock("key") as inner:
            assert outer.token == inner.token
        return app.store.call(TakeLock(Enrolment("x", "x", 1000), "x", "key")).turn is Turn.WAITING

    handle = job.dispatch()
    queue.drain()
    assert handle.result(0)


def test_a_lost_lock_is_reported(app, server):
    with pytest.raises(LockLost), app.lock("a"):
        server.client.delete(f"qworker:{{{app.name}}}:gate:lock:a")


def test_tasks_take_turns_and_a_cancelled_waiter_leaves_the_line(app):
    lock, inside = app.lock("a", wait=30), []

    async def hold():
        async with lock:
            inside.append(1)
            await asyncio.sleep(0.001)
            assert inside == [inside.pop()] or not inside

    async def main():
        async with lock:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(hold(), 0.2)
        await asyncio.gather(*(hold() for _ in range(20)))
        async with app.lock("a"):
            return True

    assert asyncio.run(main())


def test_an_unreachable_redis_is_not_a_lock_timeout():
    app = App("down", url=f"redis://127.0.0.1:{free_port()}")
    app.store.patience = 0
    with pytest.raises(StoreUnavailable), app.lock("a", wait=1):
        pass
    with pytest.raises(StoreUnavailable):
        app.cache.remember("a", 1, lambda: 1, wait=1)


def test_a_hit_and_a_miss_have_the_same_type_until_the_ttl(app, queue):
    calls = []

    def compute() -> "Sales":
        calls.append(1)
        return Sales(date(2027, 1, len(calls)))

    assert [app.cache.remember("s", 60, compute).day.day for _ in range(2)] == [1, 1]
    queue.travel(61)
    assert app.cache.remember("s", 60, compute) == Sales(date(2027, 1, 2))
    assert app.cache.remember("t", 60, lambda: (1, 2), type=tuple[int, int]) == (1, 2)
    with pytest.raises(InvalidArguments, match="would arrive as list"):
        app.cache.remember("u", 60, lambda: (1, 2))
    assert app.cache.remember("u", 60, lambda: None, wait=0) is None
    assert app.cache.remember("u", 60, lambda: 1 / 0) is None


def test_a_value_of_an_older_type_is_computed_again(app):
    app.cache.put("s", "text")
    assert app.cache.remember("s", 60, lambda: 1, type=int) == 1


def test_a_stale_value_is_served_while_one_caller_refreshes(app, queue):
    def remember(compute):
        return app.cache.remember("k", 60, compute, stale=300, wait=0)

    remember(lambda: "old")
    queue.travel(100)
    assert remember(lambda: f"new beside {remember(lambda: 1 / 0)}") == "new beside old"
    assert app.cache.get("k") == "new beside old"


@pytest.mark.parametrize("outdate", [lambda c: c.forget("k"), lambda c: c.clear()])
def test_a_value_that_is_outdated_as_it_is_computed_is_not_stored(app, outdate):
    assert app.cache.remember("k", 60, lambda: [outdate(app.cache), "old"][1]) == "old"
    assert app.cache.get("k", "missing") == "missing"


def test_the_other_operations_and_their_twins(app):
    cache = app.cache
    app.job(lambda: None, name="job").dispatch()

    async def compute() -> date:
        return date(2027, 1, 1)

    async def main():
        assert [await cache.aremember("day", 60, compute) for _ in range(2)] == [
            await compute()
        ] * 2
        await cache.aput("big", 2**62, 60)
        assert (await cache.aincrement("big"), cache.increment("n", 2)) == (2**62 + 1, 2)
        assert await cache.aget("day", type=date) == date(2027, 1, 1)
        with pytest.raises(InvalidArguments, match="whole number"):
            cache.increment("day")
        assert (await cache.aforget("n"), cache.forget("n"), await cache.aclear()) == (
            True,
            False,
            2,
        )

    asyncio.run(main())
    assert app.total_size() == 1


def test_a_class_may_compute_a_cached_value(app):
    class Settings(dict):
        def __init__(self):
            super().__init__(colour="red")

    assert [app.cache.remember("settings", 60, Settings) for _ in range(2)] == [
        {"colour": "red"}
    ] * 2
