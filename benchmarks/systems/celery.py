import celery
from kombu import Queue

from benchmarks.job import CALLBACK_NUMBER, SCENARIO, URL, work
from benchmarks.systems import python_module

SETTINGS = (
    "solo pool (threads for 32 slots), unlimited prefetch, no gossip, mingle or heartbeat, "
    "results only for chords; bulk: group"
)

needs_results = SCENARIO.workflow == "batch"  # a chord counts its members in the result backend
app = celery.Celery("bench", broker=URL, backend=URL if needs_results else None)
app.conf.update(
    task_ignore_result=not needs_results,
    task_queues=[Queue(queue, routing_key=queue) for queue in SCENARIO.queues],
    task_default_queue="default",
    worker_disable_rate_limits=True,
    worker_enable_remote_control=False,
)
if not SCENARIO.default_recovery:
    # With a limit, the thread pool stalls for seconds each time it reaches it.
    app.conf.worker_prefetch_multiplier = 0

jobs = {q: app.task(name=f"bench.{q}", queue=q)(work) for q in SCENARIO.queues}


def worker_command():
    pool = "solo" if SCENARIO.mode == "single" else "threads"
    level = "" if SCENARIO.logging else "--loglevel ERROR"
    return python_module(
        f"celery --app {__name__} worker --pool {pool} --concurrency {SCENARIO.slots} {level} "
        "--without-gossip --without-mingle --without-heartbeat"
    )


def signatures(queue, calls):
    return [jobs[queue].si(*args) for args in calls]


def dispatch(queue, args):
    jobs[queue].delay(*args)


def dispatch_many(queue, calls):
    celery.group(signatures(queue, calls)).delay()


def chain(queue, calls):
    celery.chain(signatures(queue, calls)).delay()


def batch(queue, calls):
    celery.chord(signatures(queue, calls), jobs[queue].si(CALLBACK_NUMBER)).delay()
