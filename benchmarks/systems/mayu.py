from mayu import App

from benchmarks.job import SCENARIO, URL, awork, work
from benchmarks.systems import program

SETTINGS = "thread mode, one process, no results, --log-level WARNING; no bulk call"

app = App(URL)
job = app.task(awork if SCENARIO.mode == "coroutines" else work, name="bench.default")


def worker_command():
    level = "" if SCENARIO.logging else "--log-level WARNING"
    return program(
        f"mayu worker {__name__}:app --mode thread --processes 1 --threads {SCENARIO.slots} {level}"
    )


def dispatch(queue, args):
    job.send(*args)
