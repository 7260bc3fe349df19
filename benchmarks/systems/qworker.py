from benchmarks.job import SCENARIO, awork, work
from benchmarks.systems import python_module
from qworker import App, WithoutOverlapping

SETTINGS = "defaults, --quiet; bulk: dispatch_many"

app = App("bench")  # the rig sets QWORKER_URL

options = {}
if SCENARIO.gate:
    options["limits"] = [WithoutOverlapping(SCENARIO.gate)]
if SCENARIO.default_recovery:
    options["tries"] = 3  # a crash spends one

function = awork if SCENARIO.mode == "coroutines" else work
# Names are as long as a real `module.function`, because they count towards the bytes per job.
jobs = {q: app.job(name=f"bench.{q}", queue=q, **options)(function) for q in SCENARIO.queues}


def worker_command():
    quiet = "" if SCENARIO.logging else "--quiet"
    return python_module(f"qworker work --app {__name__} --concurrency {SCENARIO.slots} {quiet}")


def dispatch(queue, args):
    jobs[queue].dispatch(*args)


def dispatch_many(queue, calls):
    app.dispatch_many(jobs[queue].call(*args) for args in calls)


def chain(queue, calls):
    app.chain(*(jobs[queue].call(*args) for args in calls)).dispatch()


def batch(queue, calls):
    app.batch((jobs[queue].call(*args) for args in calls), then=jobs[queue].call(0)).dispatch()
