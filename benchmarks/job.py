"""The job that every system runs, and what the rig tells a subprocess."""

import asyncio
import json
import os
import time
from pathlib import Path

from benchmarks.journal import Journal
from benchmarks.scenario import Scenario

# No defaults: without the rig's URL, a library would fall back to someone's real Redis.
URL = os.environ["BENCH_URL"]
SCENARIO = Scenario(**json.loads(os.environ["BENCH_SCENARIO"]))
JOURNAL = Journal(Path(os.environ["BENCH_JOURNAL"]))

CALLBACK_NUMBER = -1  # of the job that follows a batch; members count from 0

# The peers' users turn a model into JSON's types themselves, and validate it in the job.
CONVERTS_MODEL = SCENARIO.model_lines and SCENARIO.system != "qworker"

Payload = list[dict] if SCENARIO.payload_records else str
if SCENARIO.model_lines:
    # Only here, since pydantic would add to every worker's size and start.
    from benchmarks.order import Order

    Payload = dict if CONVERTS_MODEL else Order


def work(number: int, payload: Payload | None = None) -> None:
    if CONVERTS_MODEL:
        Order.model_validate(payload)
    if SCENARIO.job_seconds:
        time.sleep(SCENARIO.job_seconds)
    JOURNAL.record(number)


async def awork(number: int, payload: Payload | None = None) -> None:
    if CONVERTS_MODEL:
        Order.model_validate(payload)
    if SCENARIO.job_seconds:
        await asyncio.sleep(SCENARIO.job_seconds)
    JOURNAL.record(number)
