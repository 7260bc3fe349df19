"""The producer's side of each measurement. `python -m benchmarks.probes NAME` prints JSON."""

import importlib
import importlib.metadata
import json
import os
import platform
import re
import resource
import secrets
import sys
import time
from collections.abc import Iterator
from itertools import chain, cycle, islice
from pathlib import Path

from benchmarks.job import CONVERTS_MODEL, JOURNAL, SCENARIO
from benchmarks.journal import now
from benchmarks.timing import call_each, for_at_most, from_many_tasks, seconds_per_call

system = importlib.import_module(f"benchmarks.systems.{SCENARIO.system}")

# Random, because RQ compresses what it stores.
TEXT = secrets.token_hex(SCENARIO.payload_bytes // 2)
RECORDS = [
    {"id": n, "sku": secrets.token_hex(6), "price": n / 4, "in_stock": n % 3 > 0}
    for n in range(SCENARIO.payload_records)
]
PAYLOAD = (TEXT or RECORDS,) if TEXT or RECORDS else ()
if SCENARIO.model_lines:
    from benchmarks.order import order_with

    PAYLOAD = (order_with(SCENARIO.model_lines),)
LATENCY_SAMPLES = 100
DISPATCHING_TASKS = 64


def arguments(number: int) -> tuple:
    return (number, PAYLOAD[0].model_dump(mode="json")) if CONVERTS_MODEL else (number, *PAYLOAD)


def single_calls() -> Iterator[tuple]:
    for number, queue in zip(range(SCENARIO.jobs), cycle(SCENARIO.queues)):
        yield queue, arguments(number)


def grouped_calls() -> Iterator[tuple]:
    size = SCENARIO.jobs_per_call
    for first, queue in zip(range(0, SCENARIO.jobs, size), cycle(SCENARIO.queues)):
        yield queue, map(arguments, range(first, first + size))


def fastest_sender() -> tuple:
    """A function, the calls to make, and how many jobs each call sends."""
    if grouped := getattr(system, SCENARIO.workflow or "dispatch_many", None):
        return grouped, grouped_calls(), SCENARIO.jobs_per_call
    return system.dispatch, single_calls(), 1


def describe() -> dict:
    return {
        "version": importlib.metadata.version(SCENARIO.system),
        "python": platform.python_version(),
        "settings": system.SETTINGS,
        "worker_command": system.worker_command(),
    }


def send_one() -> None:
    call_each(system.dispatch, [next(single_calls())])


def send_singly() -> None:
    call_each(system.dispatch, single_calls())


def fill() -> int:
    send, calls, jobs_per_call = fastest_sender()
    return jobs_per_call * call_each(send, for_at_most(SCENARIO.send_seconds, calls))


def send_failing() -> None:
    system.app.dispatch_many(system.failing.call(n) for n in range(SCENARIO.failed_jobs))


def send_echoes() -> list[str]:
    calls = (system.echo.call(*PAYLOAD) for _ in range(SCENARIO.jobs))
    return [handle.id for handle in system.app.dispatch_many(calls)]


def send_to_every_queue() -> None:
    """One job that succeeds and one that fails."""
    for job in (system.jobs["default"], system.failing):
        system.app.dispatch_many(job.using(queue=queue).call(0) for queue in SCENARIO.queues)


def send_failing_batch() -> None:
    members = map(system.jobs["default"].call, range(SCENARIO.jobs - 1))
    system.app.batch(chain([system.failing.call(0)], members)).dispatch()


def dispatch_rate() -> float:
    return 1 / seconds_per_call(system.dispatch, single_calls(), SCENARIO.send_seconds)


def concurrent_dispatch_rate() -> float:
    calls = single_calls()
    from_many_tasks(system.adispatch, islice(calls, 4 * DISPATCHING_TASKS), DISPATCHING_TASKS)
    start, timed_calls = now(), for_at_most(SCENARIO.send_seconds, calls)
    return from_many_tasks(system.adispatch, timed_calls, DISPATCHING_TASKS) / (now() - start)


def bulk_rate() -> float:
    send, calls, jobs_per_call = fastest_sender()
    return jobs_per_call / seconds_per_call(send, calls, SCENARIO.send_seconds)


def warm_up() -> None:
    """Pass one job through, so that neither side's start-up is timed."""
    send_one()
    while not JOURNAL.count():  # the rig gives up on a probe whose worker has died
        time.sleep(0.02)
    time.sleep(0.1)


def send_timestamps() -> int:
    """Each job's number is the microsecond of its dispatch."""

    def paced() -> Iterator[tuple]:
        for _ in range(LATENCY_SAMPLES):
            yield "default", (round(now() * 1e6),)
            time.sleep(0.01)  # long enough for the worker to be idle again

    warm_up()
    return call_each(system.dispatch, paced())


def send_workflows() -> dict:
    warm_up()
    return {"start": now(), "jobs": fill()}


def peak_megabytes_of_fill() -> float:
    fill()
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, getrusage's peak starts at that of the process that spawned this one.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def feature_times() -> dict:
    return importlib.import_module("benchmarks.features").microseconds_per_call(SCENARIO.feature)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()), flush=True)
    os._exit(0)  # some clients take seconds to tidy up
