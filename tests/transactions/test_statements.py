"""A job's statement counts as the job: it ends before the job's locks are freed."""

import os
import signal

import pytest

from tests.support import wait_until

JOBS = """
from contextlib import nullcontext
SLOW, IN_TRANSACTION = {slow!r}, "IN_TRANSACTION" in os.environ

def first_try():
    note("try")
    return current_job().attempt == 1

options = dict(name="slow", tries=2, backoff=0, limits=[WithoutOverlapping("row")])
options["timeout"] = float(os.environ.get("TIMEOUT", 1))
"""

DJANGO = """
import django.conf, pymysql
pymysql.install_as_MySQLdb()
django.conf.settings.configure(DATABASES={{"default": {django!r}}})
from asgiref.sync import sync_to_async
from django.db import connection, transaction
from qworker.contrib.django import Django
app = App(app.name, integrations=[Django(outbox=False)])

def work():
    with transaction.atomic() if IN_TRANSACTION else nullcontext(), connection.cursor() as cursor:
        cursor.execute(SLOW if first_try() else "UPDATE counter SET n = n + 1")

async def awork():
    await sync_to_async(work)()

def copy():
    if first_try():
        with connection.cursor().copy("COPY (SELECT pg_sleep(300)) TO STDOUT") as rows:
            list(rows)
    work()

app.job({function}, **options)
"""

SQLALCHEMY = """
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine
from qworker.contrib.sqlalchemy import SQLAlchemy
app = App(app.name, integrations=[SQLAlchemy(outbox=False)])

def work():
    level = None if IN_TRANSACTION else "AUTOCOMMIT"
    with create_engine({url!r}, isolation_level=level).begin() as connection:
        connection.exec_driver_sql(SLOW if first_try() else "UPDATE counter SET n = n + 1")

async def awork():
    engine = create_async_engine({url!r}, isolation_level="AUTOCOMMIT")
    async with engine.connect() as connection:
        await connection.exec_driver_sql(SLOW if first_try() else "UPDATE counter SET n = n + 1")
    await engine.dispose()

app.job({function}, **options)
"""

# Each holds the row's lock for minutes, so the retry succeeds only if it has been stopped.
ENDLESS = "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r) SELECT MAX(i) FROM r"
SLOW = {
    "postgres": "WITH u AS (UPDATE counter SET n = 100 RETURNING n) SELECT pg_sleep(300) FROM u",
    "mariadb": "UPDATE counter SET n = 100 + BENCHMARK(1e12, MD5(n))",
    "sqlite": f"UPDATE counter SET n = ({ENDLESS})",
}


def prepare(project, database, driver, function, slow=None):
    database.query("CREATE TABLE counter (n INTEGER)")
    database.query("INSERT INTO counter VALUES (0)")
    url = f"{driver}:{database.url.partition(':')[2]}"
    source = JOBS + (DJANGO if driver == "django" else SQLALCHEMY)
    slow = slow or SLOW[database.kind]
    project.write(source.format(slow=slow, django=database.django, url=url, function=function))
    project.run("dispatch", "slow")


@pytest.mark.parametrize(
    ("database", "driver", "function", "slots"),
    [
        ("postgres", "django", "work", 1),
        ("postgres", "django", "work", 2),
        ("postgres", "django", "awork", 2),
        ("postgres", "postgresql+psycopg", "work", 1),
        ("postgres", "postgresql+psycopg2", "work", 1),
        ("postgres", "postgresql+psycopg", "awork", 2),
        ("postgres", "postgresql+asyncpg", "awork", 2),
        ("mariadb", "django", "work", 1),
        ("mariadb", "mariadb+pymysql", "work", 2),
        ("mariadb", "mariadb+aiomysql", "awork", 2),
        ("sqlite", "django", "work", 2),
        ("sqlite", "sqlite+aiosqlite", "awork", 2),
    ],
    indirect=["database"],
)
def test_a_timeout_cancels_the_statement(project, database, driver, function, slots):
    if database.kind == "postgres":
        # Or Postgres would end it anyway, once the runner has gone.
        database.query(
            f"ALTER DATABASE {database.name} SET client_connection_check_interval = '9min'"
        )
    prepare(project, database, driver, function)

    output = project.drain("--concurrency", slots)

    assert database.query("SELECT n FROM counter") == [(1,)], output
    assert "timed out" in output
    assert "was killed" not in output


SLOW_COMMIT = """
CREATE FUNCTION dawdle() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(300); RETURN NULL; END'
LANGUAGE plpgsql;
CREATE CONSTRAINT TRIGGER dawdle AFTER UPDATE ON counter INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.n = 100) EXECUTE FUNCTION dawdle()
"""


@pytest.mark.parametrize(
    ("driver", "function"),
    [("django", "work"), ("django", "copy"), ("postgresql+psycopg2", "work")],
)
def test_a_timeout_cancels_a_commit_and_a_copy(project, make_database, driver, function):
    database = make_database("postgres")
    prepare(project, database, driver, function, "UPDATE counter SET n = 100")
    database.query(SLOW_COMMIT)

    output = project.drain("--concurrency", 2, env={"IN_TRANSACTION": "1"})

    assert database.query("SELECT n FROM counter") == [(1,)], output
    assert "was killed" not in output


@pytest.mark.parametrize(
    ("driver", "function"), [("django", "work"), ("postgresql+asyncpg", "awork")]
)
def test_postgres_ends_the_statement_of_a_runner_that_was_killed(
    project, make_database, driver, function
):
    prepare(project, database := make_database("postgres"), driver, function)
    project.work(env={"TIMEOUT": "600"})
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = :name"
    wait_until(lambda: database.query(sleeping, name=database.name))

    os.kill(project.journal("try")[0]["pid"], signal.SIGKILL)

    wait_until(lambda: database.query("SELECT n FROM counter") == [(1,)])


BYSTANDERS = """
import django.conf
django.conf.settings.configure(DATABASES={{"default": {django!r}}})
from django.db import connection
from qworker.contrib.django import Django
app = App(app.name, integrations=[Django(outbox=False)])

def nap(seconds):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_sleep({{seconds}})")

@app.job(name="overdue", timeout=1)
def overdue():
    nap(0)
    if "POOLED" in os.environ:
        connection.close()
        neighbour.dispatch()
    try:
        until("never")
    finally:
        nap(0.1)
        note("unharmed")

@app.job
def neighbour():
    nap(1.5)
    note("unharmed")
"""


def test_a_timeout_spares_the_job_that_has_the_pooled_connection_now(project, make_database):
    settings = make_database("postgres").django | {"OPTIONS": {"pool": {"min_size": 1}}}
    project.write(BYSTANDERS.format(django=settings))
    project.run("dispatch", "overdue")

    project.work("--concurrency", 2, env={"POOLED": "1"})

    project.wait_for("unharmed")


def test_a_timeout_spares_the_statement_of_a_finally_block(project, make_database):
    source = BYSTANDERS.format(django=make_database("postgres").django)
    project.write(f"import gevent.monkey; gevent.monkey.patch_all()\n{source}")
    project.run("dispatch", "overdue")

    project.work()

    project.wait_for("unharmed")


def test_the_connection_of_a_thread_that_has_ended_is_not_kept_open(project, make_database):
    database = make_database("postgres")
    source = BYSTANDERS.format(django=database.django)
    project.write(f"""{source}
import gc

@app.job(name="threads")
def threads():
    for _ in range(5):
        asyncio.run(asyncio.to_thread(nap, 0))
    gc.collect()
    note("collected")
""")
    project.run("dispatch", "threads")
    project.work()
    project.wait_for("collected")

    napped = "SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(0)' AND datname = :name"
    wait_until(lambda: not database.query(napped, name=database.name), 10)


def test_a_connection_that_a_job_forgets_to_close_goes_back_to_its_pool(project, make_database):
    project.write(f"""
        import gc
        from sqlalchemy import create_engine
        from qworker.contrib.sqlalchemy import SQLAlchemy
        app = App(app.name, integrations=[SQLAlchemy(outbox=False)])
        engine = create_engine({make_database("postgres").url!r})

        @app.job(name="careless")
        def careless():
            engine.connect().exec_driver_sql("SELECT 1").all()
            gc.collect()
            note("collected", in_use=engine.pool.checkedout())
    """)
    project.run("dispatch", "careless")

    project.drain()

    assert [entry["in_use"] for entry in project.journal("collected")] == [0]
