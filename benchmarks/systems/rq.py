from redis import Redis
from rq import Queue

from benchmarks.job import SCENARIO, URL, work
from benchmarks.systems import python_module

SETTINGS = "SimpleWorker (no fork per job), result_ttl=0, --quiet; bulk: enqueue_many"

# `rq worker --config` reads these two.
REDIS_URL = URL
QUEUES = SCENARIO.queues

connection = Redis.from_url(URL)
queues = {name: Queue(name, connection=connection) for name in QUEUES}


def worker_command():
    quiet = "" if SCENARIO.logging else "--quiet"
    return python_module(
        f"rq.cli worker --config {__name__} --worker-class rq.worker.SimpleWorker {quiet}"
    )


def dispatch(queue, args):
    queues[queue].enqueue_call(work, args, result_ttl=0)


def dispatch_many(queue, calls):
    queues[queue].enqueue_many([Queue.prepare_data(work, args, result_ttl=0) for args in calls])
