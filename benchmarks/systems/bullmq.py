import uvloop
from bullmq import Queue, Worker
from redis.asyncio import Redis

from benchmarks.job import SCENARIO, URL, awork
from benchmarks.systems import python_module

SETTINGS = "async job, uvloop, removeOnComplete, a connection pool for 32 slots; bulk: addBulk"

bull = Queue("default", {"connection": URL, "defaultJobOptions": {"removeOnComplete": True}})


def worker_command():
    return python_module(__name__)  # BullMQ has no command line of its own


async def dispatch(queue, args):
    await bull.add("bench.default", args)


adispatch = dispatch


async def dispatch_many(queue, calls):
    await bull.addBulk([{"name": "bench.default", "data": args} for args in calls])


async def process(job, token):
    await awork(*job.data)


async def serve():
    # Given a URL, BullMQ makes all its slots take turns on one connection.
    connection = Redis.from_url(URL, decode_responses=True) if SCENARIO.slots > 1 else URL
    options = {"connection": connection, "concurrency": SCENARIO.slots, "autorun": False}
    await Worker(bull.name, process, options).run()


if __name__ == "__main__":
    uvloop.run(serve())
