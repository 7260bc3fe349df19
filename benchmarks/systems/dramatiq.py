import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.job import SCENARIO, URL, work
from benchmarks.systems import python_module

SETTINGS = "one process, prefetch 1,000, default middleware, no results or logging; no bulk call"

broker = RedisBroker(url=URL)
dramatiq.set_broker(broker)
jobs = {q: dramatiq.actor(work, actor_name=f"bench.{q}", queue_name=q) for q in SCENARIO.queues}


def worker_command():
    # The default is two jobs a thread, and the consumer sleeps whenever it holds that many.
    prefetch = [] if SCENARIO.default_recovery else ["env", "dramatiq_queue_prefetch=1000"]
    quiet = "" if SCENARIO.logging else "--skip-logging"
    return prefetch + python_module(
        f"dramatiq {__name__}:broker --processes 1 --threads {SCENARIO.slots} {quiet}"
    )


def dispatch(queue, args):
    jobs[queue].send(*args)
