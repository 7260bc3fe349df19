"""One call of each qworker feature, sync and async."""

from itertools import count

import redis
import redis.asyncio

from benchmarks.job import SCENARIO, URL, work
from benchmarks.systems.qworker import app, jobs
from benchmarks.timing import seconds_per_call
from qworker import Debounce, RateLimit, WithoutOverlapping

job = jobs["default"]
unique_job = app.job(name="bench.unique", unique=True)(work)
debounced_job = app.job(name="bench.debounced", unique=Debounce("one", wait=60))(work)
gated_job = app.job(name="bench.gated", limits=[WithoutOverlapping("k:{number}")])(work)
fair_job = app.job(name="bench.fair", fair="{number}")(work)
ordered_job = app.job(name="bench.ordered", ordered="one")(work)
urgent_job, expiring_job = job.using(priority=5), job.using(expires=60)
costly = RateLimit("costly:{user}", 1000, per=60, cost=50)
delayed_job = job.using(delay=60)
limit = RateLimit("bench:{user}", 10, per=60)
handle = job.dispatch(0)
waiting = app.dispatch_many(map(job.call, range(100)))  # since each takes only so many signals

client, aclient = redis.Redis.from_url(URL), redis.asyncio.Redis.from_url(URL)
client.set("hit", 42)
app.cache.put("hit", 42, 60)


def compute() -> int:
    return 42


def ten_calls(n):
    return [job.call(n) for _ in range(10)]


def lock(n):
    with app.lock("bench"):
        pass


async def alock(n):
    async with app.lock("bench"):
        pass


# Each takes a number that no earlier call has had.
CALLS = {
    "dispatch": (job.dispatch, job.adispatch),
    "dispatch_many of 10": (
        lambda n: app.dispatch_many(ten_calls(n)),
        lambda n: app.adispatch_many(ten_calls(n)),
    ),
    "unique dispatch": (unique_job.dispatch, unique_job.adispatch),
    "debounced dispatch": (debounced_job.dispatch, debounced_job.adispatch),
    "delayed dispatch": (delayed_job.dispatch, delayed_job.adispatch),
    "gated dispatch": (gated_job.dispatch, gated_job.adispatch),
    "priority dispatch": (urgent_job.dispatch, urgent_job.adispatch),
    "fair dispatch": (fair_job.dispatch, fair_job.adispatch),
    "ordered dispatch": (ordered_job.dispatch, ordered_job.adispatch),
    "expiring dispatch": (expiring_job.dispatch, expiring_job.adispatch),
    "handle.status": (lambda n: handle.status(), lambda n: handle.astatus()),
    "handle.signal": (
        lambda n: waiting[n % 100].signal(str(n), n),
        lambda n: waiting[n % 100].asignal(str(n), n),
    ),
    "put_schedule": (
        lambda n: app.put_schedule(str(n), job.call(n), cron="0 7 * * mon-fri"),
        lambda n: app.aput_schedule(str(n), job.call(n), cron="0 7 * * mon-fri"),
    ),
    "app.size": (lambda n: app.size("default"), lambda n: app.asize("default")),
    "app.attempt": (lambda n: app.attempt(limit, user=n), lambda n: app.aattempt(limit, user=n)),
    "app.attempt with a cost": (
        lambda n: app.attempt(costly, user=n),
        lambda n: app.aattempt(costly, user=n),
    ),
    "app.lock": (lock, alock),
    "cache.remember hit": (
        lambda n: app.cache.remember("hit", 60, compute),
        lambda n: app.cache.aremember("hit", 60, compute),
    ),
    "cache.remember miss": (
        lambda n: app.cache.remember(f"miss:{n}", 60, compute),
        lambda n: app.cache.aremember(f"miss:{n}", 60, compute),
    ),
    "cache.get": (lambda n: app.cache.get("hit"), lambda n: app.cache.aget("hit")),
    "cache.increment": (lambda n: app.cache.increment("n"), lambda n: app.cache.aincrement("n")),
    "cache.put": (lambda n: app.cache.put("put", n, 60), lambda n: app.cache.aput("put", n, 60)),
    "chain of 10": (
        lambda n: app.chain(*ten_calls(n)).dispatch(),
        lambda n: app.chain(*ten_calls(n)).adispatch(),
    ),
    "batch of 10": (
        lambda n: app.batch(ten_calls(n)).dispatch(),
        lambda n: app.batch(ten_calls(n)).adispatch(),
    ),
    "bare redis-py GET": (lambda n: client.get("hit"), lambda n: aclient.get("hit")),
}


def microseconds_per_call(feature: str) -> dict[str, float]:
    call, acall = CALLS[feature]

    async def awaited(n):
        await acall(n)

    numbers = zip(count())
    return {
        "sync µs": seconds_per_call(call, numbers, SCENARIO.send_seconds / 2) * 1e6,
        "async µs": seconds_per_call(awaited, numbers, SCENARIO.send_seconds / 2) * 1e6,
    }
