"""One client among threads, coroutines, signals and forks."""

import asyncio
import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qworker import App, LockLost, StoreUnavailable
from qworker.store.operations.queues import ReadSizes, Sizes
from qworker.store.transport.connection import Connection
from qworker.store.transport.waiter import Waiter
from tests.store.workloads import STEP
from tests.support import wait_until
from tests.support.proxy import Proxy


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as started:
        yield started


@pytest.fixture
def cache(app, proxy):
    """Behind the proxy, with two values and an open connection."""
    app.store.use_url(f"{proxy.url}?timeout=30")
    for word in ("first", "second"):
        app.cache.put(word, word, 600)
        assert app.cache.get(word) == word
    return app.cache


def test_a_cancelled_call_leaves_no_reply_for_the_next(cache, proxy):
    async def main():
        proxy.is_open.clear()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(cache.aget("first"), 0.05)
        proxy.is_open.set()
        return await cache.aget("second")

    assert asyncio.run(main()) == "second"


@contextlib.contextmanager
def interrupted_by(error):
    """A signal handler raises `error` while the block waits for Redis; it must get out."""
    is_raised, thread = threading.Event(), threading.get_ident()

    def interrupt(_, frame):
        if frame.f_code is Connection._receive.__code__ and not is_raised.is_set():
            is_raised.set()
            raise error("from the handler")

    def keep_signalling():
        while not is_raised.wait(0.05):
            signal.pthread_kill(thread, signal.SIGUSR1)

    original = signal.signal(signal.SIGUSR1, interrupt)
    signaller = threading.Thread(target=keep_signalling)
    signaller.start()
    try:
        with pytest.raises(error, match="from the handler"):
            yield
    finally:
        is_raised.set()
        signaller.join()
        signal.signal(signal.SIGUSR1, original)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_a_call_interrupted_by_a_signal_leaves_no_reply_for_the_next(error, cache, proxy):
    proxy.is_open.clear()
    with interrupted_by(error):
        cache.get("first")
    proxy.is_open.set()

    assert cache.get("second") == "second"


def test_an_alarm_of_the_application_ends_a_wait_for_a_result(project):
    handle = project.define(STEP).step.dispatch(1)
    with interrupted_by(TimeoutError):
        handle.result(20)
    assert handle.status() == "ready"


def test_a_thousand_coroutines_dispatch_at_once_over_a_few_connections(own_server, make_project):
    jobs = make_project(own_server.url).define(STEP)
    own_server.client.config_resetstat()

    async def main():
        return await asyncio.gather(*map(jobs.step.adispatch, range(1000)))

    handles = asyncio.run(main()) + asyncio.run(main())

    assert len({handle.id for handle in handles}) == jobs.app.size() == 2000
    assert own_server.client.info()["total_connections_received"] <= 50


def test_a_thousand_coroutines_do_not_each_wait_out_a_silent_redis(app, proxy):
    app.store.use_url(f"{proxy.url}?timeout=0.5")
    app.store.patience = 0
    proxy.is_open.clear()

    async def main():
        calls = asyncio.gather(*(app.asize() for _ in range(1000)), return_exceptions=True)
        # In turns, it would take a minute.
        return await asyncio.wait_for(calls, 20)

    assert {type(error) for error in asyncio.run(main())} == {StoreUnavailable}
    proxy.is_open.set()
    app.store.patience = 10
    assert asyncio.run(app.asize()) == 0


def test_threads_each_get_their_own_replies(app):
    def count(key):
        return [app.cache.increment(f"key{key}", key) for _ in range(50)]

    with ThreadPoolExecutor(8) as pool:
        counts = list(pool.map(count, range(1, 9)))

    assert counts == [list(range(key, 51 * key, key)) for key in range(1, 9)]


def test_a_forked_child_shares_no_connection_and_keeps_no_lock_alive(project):
    jobs = project.define("", app_options=", retry_after=1")
    parent = project.python(
        """
        app.lock("held").__enter__()
        me = "parent" if os.fork() else "child"
        note("counted", counts=[app.cache.increment(me) for _ in range(200)])
        if me == "parent":
            os._exit(0)
        until("end")
        """
    )
    try:
        assert [e["counts"] for e in project.wait_for("counted", 2)] == [list(range(1, 201))] * 2
        assert parent.wait() == 0
        with jobs.app.lock("held", wait=20):
            pass
    finally:
        project.flag("end")


def test_connections_that_redis_has_closed_cost_no_call(own_server):
    app = App("shop", url=own_server.url)
    app.store.patience = 0
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(app.cache.increment, ["count"] * 100))

    own_server.client.client_kill_filter(_type="normal")

    assert app.cache.increment("count") == 101


def test_a_silent_redis_does_not_hold_up_the_renewal_of_a_lock_in_another(app, server, proxy):
    silent = App(app.name + "-silent", url=f"{proxy.url}?timeout=60", retry_after=1)
    healthy = App(app.name, url=server.url, retry_after=3)

    def lease_end():
        [(_, end)] = server.client.zrange(f"qworker:{{{app.name}}}:leases", 0, 0, withscores=True)
        return end

    with contextlib.suppress(LockLost), silent.lock("a"), healthy.lock("b"):
        proxy.is_open.clear()
        first_end = lease_end()
        try:
            wait_until(lambda: lease_end() > first_end + 1000, 20)
        finally:
            proxy.is_open.set()


def test_an_idle_waiter_is_woken_again_after_redis_restarts(own_server):
    waiter, marker = (
        Waiter(App("shop", url=own_server.url).store.client, "me"),
        "qworker:{shop}:signal:me",
    )

    def is_blocked():
        waiter.listen(0.01)
        return own_server.client.info()["blocked_clients"]

    wait_until(is_blocked)
    own_server.stop()
    waiter.listen(0.01)
    own_server.start()
    wait_until(is_blocked)

    own_server.client.zadd(marker, {"": 0})
    waiter.listen(5)

    assert not waiter.is_blocked
    assert not own_server.client.exists(marker)
    waiter.close()


def test_a_claim_waits_in_redis_only_when_nothing_stands_in_between(server, app):
    marker, replies = f"qworker:{{{app.name}}}:signal:me", {}
    with Proxy(server.port) as proxy:
        for route, url in (("direct", server.url), ("proxy", proxy.url)):
            store = App(app.name, url=url).store
            store.call(ReadSizes(()))
            server.client.zadd(marker, {"": 0})
            waiter = Waiter(store.client, "me")
            replies[route] = waiter.listen(5, then=ReadSizes(()))
            waiter.close()
    assert replies == {"direct": Sizes({}), "proxy": None}
