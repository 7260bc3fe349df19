from blitzq import Queue

from benchmarks.job import SCENARIO, URL, awork, work
from benchmarks.systems import program

SETTINGS = "reliable mode, async job, no results, --log-level WARNING; bulk: enqueue_many"

app = Queue(redis_url=URL, store_results=False)
function = work if SCENARIO.mode == "threads" else awork  # a plain function costs a thread hop
job = app.task(function, name="bench.default")


def worker_command():
    level = "" if SCENARIO.logging else "--log-level WARNING"
    slots = SCENARIO.slots
    return program(f"blitzq worker {__name__}:app -c {slots} --threads {slots} {level}")


async def dispatch(queue, args):
    await job.enqueue(*args)


adispatch = dispatch


async def dispatch_many(queue, calls):
    await job.enqueue_many(calls)
