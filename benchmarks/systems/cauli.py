import sysconfig

from cauli import AsyncCauli

from benchmarks.job import SCENARIO, URL, awork, work
from benchmarks.systems import program

SETTINGS = "one process, no results, --log-level warn; bulk: enqueue_many"

app = AsyncCauli(redis_url=URL)
function = awork if SCENARIO.mode == "coroutines" else work
job = app.task(function, name="bench.default", store_result=False)


def worker_command():
    level = "" if SCENARIO.logging else "--log-level warn"
    worker = program(f"cauli-worker -A {__name__}:app --procs 1 -c {SCENARIO.slots} {level}")
    # It links to libpython, which the loader does not find for every Python.
    return ["env", f"LD_LIBRARY_PATH={sysconfig.get_config_var('LIBDIR')}", *worker]


def dispatch(queue, args):
    job.delay(*args)


async def adispatch(queue, args):
    await job.adelay(*args)


def dispatch_many(queue, calls):
    app.enqueue_many((job, args) for args in calls)
