from ardiq import Ardiq

from benchmarks.job import SCENARIO, URL, awork, work
from benchmarks.systems import program

SETTINGS = "async job, no results, -q; bulk: enqueue_many"

app = Ardiq(redis_url=URL, concurrency=SCENARIO.slots, result_ttl_ms=0)
function = work if SCENARIO.mode == "threads" else awork  # a plain function costs a thread hop
job = app.task(function, name="bench.default")


def worker_command():
    return program(f"ardiq run {__name__}:app -q")


async def dispatch(queue, args):
    await job.enqueue(*args)


adispatch = dispatch


async def dispatch_many(queue, calls):
    await app.enqueue_many([job.prepare(*args) for args in calls])
