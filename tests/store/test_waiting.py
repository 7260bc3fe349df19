"""Many callers wait for results on one blocking read."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qworker import ResultTimeout
from tests.support import wait_until
from tests.support.proxy import Proxy
from tests.support.store import command_behind

DOUBLE = """
@app.job
async def double(n: int) -> int:
    return 2 * n
"""


@pytest.fixture
def project(own_server, make_project):
    return make_project(own_server.url)


def calls(server, command):
    return server.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def listened_for(server):
    return len(server.client.keys("*:listeners:*"))


def blocked(server):
    return server.client.info()["blocked_clients"]


def assert_quiet_until_the_next_read(server):
    """A blocking read ends by itself after some seconds, and another takes its place."""
    wait_until(lambda: blocked(server) == 1)
    server.client.config_resetstat()
    wait_until(lambda: calls(server, "bzpopmin"))
    assert calls(server, "evalsha") == 0
    assert blocked(server) <= 1


def test_two_thousand_tasks_share_one_read_and_few_round_trips(project, own_server):
    jobs = project.define(DOUBLE)
    handles = jobs.app.dispatch_many(map(jobs.double.call, range(2000)))
    handles[0].status()
    round_trips = []

    def watch_then_work():
        wait_until(lambda: listened_for(own_server) == 2000)
        assert_quiet_until_the_next_read(own_server)
        project.drain("--concurrency", 50, "--quiet")

    async def main():
        waits = asyncio.gather(*(handle.aresult(100) for handle in handles))
        await asyncio.to_thread(watch_then_work)
        return await waits

    with Proxy(own_server.port) as proxy:
        proxy.drops_reply_to = round_trips.append
        jobs.app.store.use_url(proxy.url)
        assert asyncio.run(main()) == list(range(0, 4000, 2))
    # One each, to begin and to end, would be 4,000.
    assert len(round_trips) < 2000


def test_threads_share_one_read(project, own_server):
    jobs = project.define(DOUBLE)
    handles = jobs.app.dispatch_many(map(jobs.double.call, range(100)))
    with ThreadPoolExecutor(100) as pool:
        results = pool.map(lambda handle: handle.result(25), handles)
        wait_until(lambda: listened_for(own_server) == 100)
        assert_quiet_until_the_next_read(own_server)
        project.drain()
        assert list(results) == list(range(0, 200, 2))


@pytest.mark.parametrize("leaves_by", ["timeout", "cancel", "result"])
def test_the_others_are_still_woken_when_the_reading_task_leaves(leaves_by, project, own_server):
    jobs = project.define(DOUBLE)
    first, second = jobs.double.using(queue="first").dispatch(1), jobs.double.dispatch(2)

    async def main():
        reader = asyncio.create_task(first.aresult(1 if leaves_by == "timeout" else 60))
        await asyncio.to_thread(wait_until, lambda: blocked(own_server) or reader.done())
        # Well under the time after which it would look again unasked.
        other = asyncio.create_task(asyncio.wait_for(second.aresult(), 25))
        await asyncio.to_thread(wait_until, lambda: listened_for(own_server) == 2)
        if leaves_by == "cancel":
            reader.cancel()
        elif leaves_by == "result":
            await asyncio.to_thread(project.drain, "--queue", "first")
        [left_with] = await asyncio.gather(reader, return_exceptions=True)
        await second.acancel()
        return left_with, *await asyncio.gather(other, return_exceptions=True)

    left_with, ending = asyncio.run(main())
    expected = {"timeout": ResultTimeout, "cancel": asyncio.CancelledError, "result": int}
    assert type(left_with) is expected[leaves_by]
    assert ending.status == "cancelled"


def test_a_wait_outlasts_a_redis_that_restarts_without_its_listeners(project, own_server):
    jobs = project.define(DOUBLE)
    jobs.app.store.patience = 30
    chain = jobs.app.chain(jobs.double.call(21)).dispatch()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(chain.result, 100)
        wait_until(lambda: blocked(own_server))
        own_server.client.delete(*own_server.client.keys("*:listeners:*"))
        own_server.stop()
        own_server.start()
        project.drain()
        assert result.result(20) == 42


def test_a_waiting_thread_is_woken_after_the_sandbox_has_travelled(app, queue):
    handle = app.job(lambda: 7, name="seven").using(delay=3600).dispatch()
    results = []
    waiter = threading.Thread(target=lambda: results.append(handle.result(100)), daemon=True)
    waiter.start()
    wait_until(lambda: command_behind(app, "KEYS", "*:listeners:*"))
    queue.travel(3600)
    queue.drain()
    waiter.join(20)
    assert results == [7]
