"""Kills producers, relays and Redis while transactions commit and roll back, then compares what
Redis has admitted with what Postgres has committed.

No worker takes the jobs, so each admission is still an entry of their queue at the end.
"""

import collections
import contextlib
import dataclasses
import json
import random
import shutil
import sys
import time
from pathlib import Path

import psutil
import sqlalchemy

from qworker.contrib.sqlalchemy.tables import define_table
from tests.support import wait_until
from tests.support.project import Project
from tests.support.servers import RedisServer

PREFIX = "qworker:{shop}:"
STYLES = ("django", "sqlalchemy", "asyncpg")


@dataclasses.dataclass
class Report:
    transactions: int
    committed_jobs: int
    faults: collections.Counter
    violations: list[str]


def run(folder, database, transactions, seed, *, mortality=0.004, has_stamps=True):
    """`mortality` is the chance that a producer kills itself at each of its worst moments."""
    define_table(sqlalchemy.MetaData()).create(
        sqlalchemy.create_engine(database.url, poolclass=sqlalchemy.NullPool)
    )
    for thing in ("TABLE orders (number bigint)", "SEQUENCE numbers", "SEQUENCE transactions"):
        database.query(f"CREATE {thing}")
    settings = {name: getattr(database, name) for name in ("django", "url", "async_url")}
    settings |= {"seed": seed, "mortality": mortality, "has_stamps": has_stamps}
    shutil.copy(Path(__file__).with_name("shop.py"), folder)

    # Or Redis itself could lose what it has admitted.
    durable = "--appendonly", "yes", "--appendfsync", "always"
    with RedisServer(folder / "redis", *durable) as redis:
        project = Project(folder, redis.url)
        project.env |= {"QWORKER_APP": "shop", "OUTBOX_RUN": json.dumps(settings)}
        with contextlib.closing(project):
            faults = _work_through_faults(project, database, redis, transactions, seed)
            with contextlib.suppress(AssertionError):
                wait_until(lambda: not any(_leftovers(database, redis).values()), 60)
        faults.update((folder / "deaths").read_text().splitlines())
        committed = [number for (number,) in database.query("SELECT number FROM orders")]
        violations = check(committed, _admitted(redis.client), _leftovers(database, redis))
    return Report(_begun(database), len(committed), faults, violations)


def check(committed, admitted, leftovers):
    counts = collections.Counter(admitted)
    return [
        *(
            f"job {n} committed, and was admitted {counts[n]} times"
            for n in committed
            if counts[n] != 1
        ),
        *(f"job {n} did not commit, and was admitted" for n in counts.keys() - set(committed)),
        *(f"{count} {what} are left" for what, count in leftovers.items() if count),
    ]


def _work_through_faults(project, database, redis, transactions, seed):
    chance, faults = random.Random(seed), collections.Counter()

    def start_worker():
        return project.work("--queue", "none", "--quiet")

    workers = [start_worker(), start_worker()]
    producers = [project.start(sys.executable, "shop.py", style) for style in STYLES]
    kinds = ["Redis killed", "a worker killed", "a producer killed", "Redis stalled"]
    while (begun := _begun(database)) < transactions or len(faults) < len(kinds):
        goal = begun + chance.randrange(50, 300)
        wait_until(lambda goal=goal: _begun(database) >= goal, 90, "more transactions")
        assert all(each.is_running for each in producers), [each.output for each in producers]
        kind = chance.choice([kind for kind in kinds if kind not in faults] or kinds)
        faults[kind] += 1
        if kind == "Redis killed":
            redis.kill()
            time.sleep(chance.uniform(0, 0.5))
            redis.start()
        elif kind == "Redis stalled":
            with redis.stalled():
                time.sleep(chance.uniform(0.5, 1.5))
        elif kind == "a worker killed":
            workers.pop(chance.randrange(2)).kill_tree()
            workers.append(start_worker())
        else:
            for life in chance.choice(producers).descendants():
                with contextlib.suppress(psutil.NoSuchProcess):
                    life.kill()
    project.flag("calm")
    assert [each.wait(60) for each in producers] == [0] * 3, [each.output for each in producers]
    return faults


def _begun(database):
    return database.query("SELECT last_value FROM transactions")[0][0]


def _admitted(client):
    """The jobs' numbers, each as often as it stands in the queue."""
    records = client.hgetall(f"{PREFIX}jobs")
    payloads = (
        records[job].split(b"\n")[1] for job in client.lrange(f"{PREFIX}ready:default", 0, -1)
    )
    return [
        int(payload.removeprefix(b'{"number":').split(b",")[0].rstrip(b"}")) for payload in payloads
    ]


def _leftovers(database, redis):
    return {"rows": database.count(), "stamps": redis.client.hlen(f"{PREFIX}stamps")}
