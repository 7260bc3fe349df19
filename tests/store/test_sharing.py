"""Tasks that dispatch at the same time share round trips, and nothing else."""

import asyncio

import pytest

from qworker import App, StoreError, StoreFull, StoreUnavailable, events
from qworker.store.format.records import LARGE_PAYLOAD
from tests.support.proxy import Proxy


def together(*calls):
    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather())


def test_concurrent_dispatches_share_scripts_and_each_gets_its_own_handle(own_server):
    app, queued = App("shop", url=own_server.url), []
    job = app.job(lambda key, text="": None, name="job", unique=True)
    app.on(events.JobQueued)(queued.append)
    own_server.client.config_resetstat()

    handles = together(*(job.adispatch(n // 2, "x" * LARGE_PAYLOAD * (n < 4)) for n in range(640)))

    assert own_server.client.info("commandstats")["cmdstat_evalsha"]["calls"] <= 30
    for first, second in zip(handles[::2], handles[1::2], strict=True):
        assert first.id == second.id and first.duplicate != second.duplicate
    assert app.size() == len(queued) == len({handle.id for handle in handles}) == 320


def test_a_job_that_redis_refuses_fails_only_its_own_call(app, server):
    job = app.job(lambda: None, name="job")
    server.client.set(f"qworker:{{{app.name}}}:ready:broken", "not a list")
    queues = ["default", "default", "broken", "default"]

    results = together(*(job.using(queue=queue).adispatch() for queue in queues))

    assert isinstance(error := results.pop(2), StoreError) and "WRONGTYPE" in str(error)
    assert [handle.status() for handle in results] == ["ready"] * 3


@pytest.mark.parametrize("kind", [StoreFull, StoreUnavailable])
def test_each_call_gets_an_error_of_its_own(own_server, kind):
    app = App("shop", url=own_server.url)
    app.store.patience, job = 0, app.job(lambda: None, name="job")
    own_server.client.config_set("maxmemory", 1) if kind is StoreFull else own_server.stop()

    errors = together(*(job.adispatch() for _ in range(10)))

    assert {type(error) for error in errors} == {kind}
    assert len(set(map(id, errors))) == 10


def test_lost_replies_queue_each_job_once_and_still_tell_the_duplicates(app, server):
    job = app.job(lambda key: None, name="job", unique=True)
    with Proxy(server.port) as proxy:
        app.store.use_url(proxy.url)
        proxy.drops_reply_to = lambda request: request.count(b"default job") > 1 > proxy.dropped
        handles = together(*(job.adispatch(n % 10) for n in range(20)))
        assert (proxy.dropped, app.size()) == (1, 10)
    assert sum(handle.duplicate for handle in handles) == 10


@pytest.mark.parametrize("is_sent", [False, True])
def test_cancelling_one_call_leaves_the_others_alone(app, server, is_sent):
    job = app.job(lambda: None, name="job")
    app.store.patience = 60

    async def main(proxy):
        tasks = [asyncio.create_task(job.adispatch()) for _ in range(5)]
        proxy.drops_reply_to = lambda sent: sent.count(b"default job") == 4
        await asyncio.sleep(0)
        while is_sent and not proxy.dropped:
            await asyncio.sleep(0.001)
        tasks[1].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with Proxy(server.port) as proxy:
        app.store.use_url(proxy.url)
        results = asyncio.run(main(proxy))
        assert isinstance(results.pop(1), asyncio.CancelledError)
        assert [handle.status() for handle in results] == ["ready"] * 4
        assert app.size() == 4 + is_sent


def test_a_call_that_was_given_up_during_an_outage_is_not_sent_later(own_server):
    app = App("shop", url=own_server.url)
    app.store.patience, job = 60, app.job(lambda: None, name="job")

    async def main():
        own_server.stop()
        patient = [asyncio.create_task(job.adispatch()) for _ in range(2)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(job.adispatch(), 0.05)
        own_server.start()
        await asyncio.gather(*patient)

    asyncio.run(main())
    assert app.size() == 2
