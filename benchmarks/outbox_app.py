"""An app with an outbox on Postgres. As a script, it runs one of its functions and prints that."""

import asyncio
import json
import logging
import os
import sys
from statistics import median
from time import perf_counter

import django
import django.conf
import sqlalchemy
from django.db import connection, transaction
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import sessionmaker

from benchmarks.job import SCENARIO, work
from qworker import App
from qworker.contrib.django import Django
from qworker.contrib.sqlalchemy import SQLAlchemy

DATABASE = json.loads(os.environ["BENCH_DATABASE"])
STYLE, HAS_OUTBOX = SCENARIO.feature, "BENCH_NO_OUTBOX" not in os.environ
ORDER = "INSERT INTO orders DEFAULT VALUES"

if STYLE == "Django":
    django.conf.settings.configure(DATABASES={"default": DATABASE["django"]})
    django.setup()
    integration = Django(outbox=HAS_OUTBOX)
elif STYLE == "SQLAlchemy":
    sessions = sessionmaker(sqlalchemy.create_engine(DATABASE["url"]))
    integration = SQLAlchemy(sessions, outbox=HAS_OUTBOX)
else:
    sessions = async_sessionmaker(create_async_engine(DATABASE["async_url"]))
    integration = SQLAlchemy(sessions, outbox=HAS_OUTBOX)

app = App("bench", integrations=[integration])
job = app.job(name="bench.default")(work)
loop = asyncio.new_event_loop()


def commit(numbers) -> float:
    """Writes one row, and dispatches a job for each number. Returns the seconds that took."""
    began = perf_counter()
    if STYLE == "Django":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(ORDER)
            for number in numbers:
                job.dispatch(number)
    else:
        with sessions.begin() as session:
            session.execute(sqlalchemy.text(ORDER))
            for number in numbers:
                job.dispatch(number)
    return perf_counter() - began


async def acommit(numbers) -> float:
    began = perf_counter()
    async with sessions.begin() as session:
        await session.execute(sqlalchemy.text(ORDER))
        for number in numbers:
            await job.adispatch(number)
    return perf_counter() - began


def time_commits(count: int, jobs: int) -> list[float]:
    shares = (range(n * jobs, (n + 1) * jobs) for n in range(count))
    if STYLE == "SQLAlchemy, asyncpg":
        return [loop.run_until_complete(acommit(numbers)) for numbers in shares]
    return list(map(commit, shares))


def usual_commit() -> float:
    return median(time_commits(2000 // SCENARIO.jobs_per_call + 10, SCENARIO.jobs_per_call))


def slowest_commit() -> float:
    return max(time_commits(20, 1))


def fill() -> None:
    for start in range(0, SCENARIO.jobs, 1000):
        with transaction.atomic() if STYLE == "Django" else sessions.begin():
            app.dispatch_many(job.call(number) for number in range(start, start + 1000))


if __name__ == "__main__":
    logging.disable()
    print(json.dumps(globals()[sys.argv[1]]()))
