from huey import RedisHuey

from benchmarks.job import SCENARIO, URL, work
from benchmarks.systems import python_module

SETTINGS = "thread workers, blocking pop, no results or periodic tasks, --quiet; no bulk call"

huey = RedisHuey("bench", url=URL, results=False, blocking=True)
job = huey.task()(work)


def worker_command():
    quiet = "" if SCENARIO.logging else "--quiet"
    return python_module(
        f"huey.bin.huey_consumer {__name__}.huey --workers {SCENARIO.slots} --no-periodic {quiet}"
    )


def dispatch(queue, args):
    job(*args)
