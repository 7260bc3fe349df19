from taskiq_redis import RedisStreamBroker

from benchmarks.job import SCENARIO, URL, awork, work
from benchmarks.systems import python_module

SETTINGS = "stream broker, one process, async job, uvloop, --no-parse, no results; no bulk call"

first_queue, *other_queues = SCENARIO.queues
broker = RedisStreamBroker(
    URL,
    queue_name=first_queue,
    additional_streams=dict.fromkeys(other_queues, ">"),
    consumer_id="0",  # the default would skip jobs sent before the first worker starts
)
function = work if SCENARIO.mode == "threads" else awork  # a plain function costs a thread hop
jobs = {q: broker.register_task(function, f"bench.{q}", queue_name=q) for q in SCENARIO.queues}


def worker_command():
    level = "" if SCENARIO.logging else "--log-level ERROR"
    return python_module(
        f"taskiq worker {__name__}:broker --workers 1 --no-parse {level} "
        f"--max-async-tasks {SCENARIO.slots} --max-threadpool-threads {SCENARIO.slots}"
    )


async def dispatch(queue, args):
    await jobs[queue].kiq(*args)


adispatch = dispatch
