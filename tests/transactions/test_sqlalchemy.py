import asyncio
import contextvars
import gc
import threading
import uuid
from unittest import mock

import pytest
from alembic.autogenerate import compare_metadata, produce_migrations
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import NullPool, create_engine, event, insert, select, text, update
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    Session,
    mapped_column,
    scoped_session,
    sessionmaker,
)

from qworker import App, ConfigError, InvalidArguments, QworkerError, StoreUnavailable, current_job
from qworker.contrib.sqlalchemy import SQLAlchemy
from qworker.testing import fake


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    total: Mapped[int] = mapped_column(default=0)


@pytest.fixture
def engine(database):
    engine = create_engine(database.url)
    if database.kind == "sqlite":
        # By default, sqlite3 lets the release of a first savepoint commit.
        event.listen(engine, "savepoint", begin_if_needed)
    yield engine
    engine.dispose()


def begin_if_needed(connection, _):
    if not (driver := connection.connection.driver_connection).in_transaction:
        driver.execute("BEGIN")


@pytest.fixture
def sessions(engine):
    return sessionmaker(engine)


@pytest.fixture
def async_sessions(database):
    return async_sessionmaker(create_async_engine(database.async_url, poolclass=NullPool))


@pytest.fixture
def app(database, engine, sessions, async_sessions):
    integration = SQLAlchemy(scoped_session(sessions), async_sessions, metadata=Base.metadata)
    Base.metadata.create_all(engine)
    database.query("INSERT INTO orders (total) VALUES (0)")
    yield App(f"t{uuid.uuid4().hex[:8]}", integrations=[integration])
    assert database.count() == 0


@pytest.fixture
def mail(app, queue):
    @app.job(unique=True)
    def mail(order: int) -> None: ...

    return mail


def only(*kinds):
    return pytest.mark.parametrize("database", kinds, indirect=True)


def statuses(*handles):
    return [handle.status() for handle in handles]


@pytest.mark.parametrize(
    "begin",
    [
        lambda session: session.begin(),
        lambda session: session.begin_nested(),
        lambda session: session.add(Order()),
        lambda session: (session.add(Order()), session.flush()),
        lambda session: setattr(session.get(Order, 1), "total", 5),
        lambda session: session.delete(session.get(Order, 1)),
        lambda session: session.execute(text("update orders set total = 5")),
        lambda session: session.connection().exec_driver_sql("delete from orders"),
    ],
    ids=["begin", "savepoint", "add", "flush", "change", "delete", "text", "driver"],
)
def test_once_a_session_has_begun_or_written_a_job_waits_for_its_commit(sessions, mail, begin):
    with sessions() as session:
        begin(session)
        handle = mail.dispatch(1)
        assert handle.status() == "unknown"
        session.commit()
        assert handle.status() == "ready"


def test_a_session_that_has_only_read_holds_nothing_back(sessions, mail):
    with sessions() as session:
        session.add(order := Order())
        session.commit()
        session.execute(text(" SELECT 1"))
        session.execute(select(select(Order).cte()))

        assert mail.dispatch(order.id).status() == "ready"


def test_a_rollback_sends_nothing_and_takes_no_unique_key(app, sessions, mail, caplog):
    with sessions() as session:
        session.add(Order())
        mail.dispatch(1)
        session.rollback()
        session.commit()

    assert app.total_size() == 0
    assert not mail.dispatch(1).duplicate
    assert not caplog.records


def test_a_commit_that_fails_sends_nothing(app, sessions, mail):
    with pytest.raises(IntegrityError), sessions.begin() as session:
        session.add(Order(id=1))
        mail.dispatch(1)

    assert app.total_size() == 0


def test_closing_without_a_commit_sends_nothing_and_warns(app, sessions, mail, caplog):
    with sessions() as session:
        session.add(Order())
        mail.dispatch(1)

    assert app.total_size() == 0
    assert "closed without a commit" in caplog.text


def test_a_savepoint_hands_its_jobs_outward_or_takes_them_with_it(sessions, mail):
    with sessions.begin() as session:
        before = mail.dispatch(1)
        with session.begin_nested():
            released = mail.dispatch(2)
        with pytest.raises(IntegrityError), session.begin_nested():
            with session.begin_nested():
                within_undone = mail.dispatch(3)
            undone = mail.dispatch(4)
            session.add(Order(id=1))
        assert statuses(before, released) == ["unknown"] * 2

    assert statuses(before, released, within_undone, undone) == ["ready"] * 2 + ["unknown"] * 2


def test_a_rollback_takes_the_jobs_of_released_savepoints(app, sessions, mail):
    with sessions() as session:
        with session.begin_nested():
            mail.dispatch(1)
        session.rollback()

    assert app.total_size() == 0


def test_a_job_waits_for_every_open_session(sessions, mail):
    with sessions.begin():
        with sessions.begin():
            kept = mail.dispatch(1)
        with sessions.begin() as inner:
            undone = mail.dispatch(2)
            inner.rollback()
        assert kept.status() == "unknown"

    assert statuses(kept, undone) == ["ready", "unknown"]


def test_another_threads_session_and_another_factorys_hold_nothing_back(engine, sessions, mail):
    other = sessions()
    thread = threading.Thread(target=other.begin)
    thread.start()
    thread.join()

    with other, Session(engine) as unfollowed, unfollowed.begin():
        assert mail.dispatch(1).status() == "ready"


def test_a_session_that_was_never_closed_holds_nothing_back_once_collected(sessions, mail):
    sessions().add(Order())
    gc.collect()

    assert mail.dispatch(1).status() == "ready"


def test_a_session_begun_in_another_context_is_followed_from_its_first_use(sessions, mail):
    with sessions() as session:
        contextvars.Context().run(session.begin)
        session.get(Order, 1)
        handle = mail.dispatch(1)
        assert handle.status() == "unknown"
        session.commit()

    assert handle.status() == "ready"


@only("postgres", "mariadb")
def test_async_sessions_side_by_side_each_decide_their_own_jobs(app, async_sessions, mail):
    async def request(number, barrier):
        async with async_sessions.begin() as session:
            await session.get(Order, 1)
            await barrier.wait()
            [handle] = await asyncio.gather(mail.adispatch(number))
            savepoint = await session.begin_nested()
            await mail.adispatch(100 + number)
            await savepoint.rollback()
            assert await handle.astatus() == "unknown"
            if number % 2:
                await session.rollback()
        return await handle.astatus()

    async def main():
        barrier = asyncio.Barrier(4)
        return await asyncio.gather(*(request(number, barrier) for number in range(4)))

    with mock.patch.object(
        app.store, "call", lambda _: pytest.fail("a commit blocked the event loop")
    ):
        assert asyncio.run(main()) == ["ready", "unknown"] * 2
    assert asyncio.run(app.atotal_size()) == 2


def test_without_an_outbox_a_commit_raises_if_redis_is_down(sessions, app, own_server):
    app = App("down", url=own_server.url, integrations=[SQLAlchemy(sessions, outbox=False)])
    app.store.patience = 0
    own_server.kill()

    with sessions() as session:
        with pytest.raises(StoreUnavailable), session.begin():
            session.add(Order(id=2))
            app.job(lambda: None, name="mail").dispatch()

        assert session.scalars(select(Order.id).order_by(Order.id)).all() == [1, 2]


def test_a_step_is_stored_only_once_its_writes_are_committed(app, sessions, queue):
    def add(session, commits):
        session.add(Order(id=2))
        session.commit() if commits else session.flush()

    @app.job
    def job():
        with sessions() as session:
            for reach in (
                lambda: current_job().step("add", add, session, False),
                lambda: current_job().step("never", pytest.fail),
                lambda: current_job().sleep("pause", 1),
            ):
                with pytest.raises(QworkerError, match="transaction is open at the step"):
                    reach()
            session.rollback()
            current_job().step("add", add, session, True)

    handle = job.dispatch()
    queue.drain()
    assert handle.status() == "succeeded"


def test_a_checkpoint_raises_before_the_commit_and_not_after_it(app, sessions, queue):
    @app.job
    def step() -> int:
        with sessions() as session:
            session.add(order := Order(id=2))
            with pytest.raises(QworkerError, match="inside a database transaction"):
                current_job().checkpoint(2)
            session.commit()
            current_job().checkpoint(order.id)
        return current_job().cursor

    handle = step.dispatch()
    queue.drain()

    assert handle.result() == 2


def test_by_default_every_session_is_followed_also_in_a_worker(project):
    project.write(
        """
        from qworker.contrib.sqlalchemy import SQLAlchemy
        from sqlalchemy.ext.asyncio import AsyncSession
        from sqlalchemy.orm import Session
        app = App(app.name, integrations=[SQLAlchemy()])

        @app.job
        def child(name: str):
            note("child", name=name)

        @app.job
        async def parent():
            async with AsyncSession() as session, session.begin():
                await child.adispatch("committed")
            with Session() as session, session.begin():
                child.dispatch("rolled back")
                raise ValueError
        """
    )
    project.run("dispatch", f"{project.module}.parent")

    project.drain()

    assert [entry["name"] for entry in project.journal("child")] == ["committed"]


@pytest.mark.parametrize("given", ["postgresql://", Order])
def test_anything_else_is_refused_with_what_would_do(given):
    with pytest.raises(ConfigError, match=r"takes a sessionmaker.*not an object of type"):
        SQLAlchemy(given)


def test_reads_and_settings_in_any_spelling_hold_nothing_back(database, sessions, mail):
    own = {
        "sqlite": ["PRAGMA table_info(orders)"],
        "postgres": ["SHOW timezone", "SET LOCAL statement_timeout = 9000"],
        "mariadb": ["SHOW TABLES", "SET @tenant = 1", "SELECT 1 INTO @one"],
    }
    shared = ["WITH o AS (SELECT id FROM orders) SELECT * FROM o", "/* note */ SELECT 1"]
    for number, statement in enumerate([*shared, *own[database.kind]]):
        with sessions() as session:
            session.execute(text(statement))
            assert mail.dispatch(number).status() == "ready", statement


def test_on_an_autocommit_engine_a_write_holds_nothing_back(engine, sessions, mail):
    with sessions(bind=engine.execution_options(isolation_level="AUTOCOMMIT")) as session:
        session.execute(update(Order).values(total=5))
        assert mail.dispatch(1).status() == "ready"


HIDDEN_WRITES = {
    "sqlite": ["WITH n AS (SELECT 7) INSERT INTO orders (total) SELECT * FROM n"],
    "postgres": [
        "WITH o AS (INSERT INTO orders (total) VALUES (7) RETURNING id) SELECT * FROM o",
        "SELECT lo_create(0)",
    ],
    "mariadb": [
        "/* note */ UPDATE orders SET total = 7",
        "-- note\nDELETE FROM orders RETURNING id",
    ],
}


def test_a_write_in_any_spelling_holds_a_job_back(app, database, sessions, async_sessions, mail):
    async def write(statement):
        async with async_sessions() as session:
            await session.execute(text(statement))
            await mail.adispatch(2)
            await session.rollback()

    for statement in HIDDEN_WRITES[database.kind]:
        with sessions() as session:
            session.execute(text(statement))
            mail.dispatch(1)
            session.rollback()
        asyncio.run(write(statement))

    assert app.total_size() == 0


@only("postgres")
def test_blocking_code_beside_an_async_session_sees_a_write_within_a_select(async_sessions, mail):
    async def main():
        async with async_sessions() as session:
            await session.execute(select(insert(Order).values(total=1).returning(Order.id).cte()))
            handle = mail.dispatch(1)
            assert handle.status() == "unknown"
            await session.commit()
        return handle.status()

    assert asyncio.run(main()) == "ready"


@only("postgres")
def test_a_transaction_that_has_failed_holds_nothing_back(sessions, mail):
    with sessions() as session:
        session.execute(text("SELECT 1"))
        with pytest.raises(DBAPIError):
            session.execute(text("SELECT 1 / 0"))
        assert mail.dispatch(1).status() == "ready"


def test_every_row_commits_with_its_transaction(database, sessions, mail):
    """Also those that a flush dispatches, and those around a savepoint that was left open."""
    rows = []
    with sessions() as session:
        event.listen(session, "after_flush", lambda *_: mail.dispatch(0))
        event.listen(session, "after_commit", lambda _: rows.append(database.count()))
        with session.begin():
            mail.dispatch(1)
            session.begin_nested()
            mail.dispatch(2)
        with session.begin():
            session.add(Order())

    assert rows == [0, 2, 1]


@only("postgres")
def test_a_write_that_sqlalchemy_does_not_see_holds_a_job_back(sessions, mail):
    with sessions() as session:
        cursor = session.connection().connection.cursor()
        with cursor.copy("COPY orders (total) FROM STDIN") as copy:
            copy.write_row([7])
        assert mail.dispatch(1).status() == "unknown"


def test_of_several_sessions_those_that_write_decide(sessions, mail):
    with sessions.begin() as reader:
        with sessions.begin() as writer:
            writer.add(Order())
            handle = mail.dispatch(1)
        reader.rollback()

    assert handle.status() == "ready"


@only("postgres")
def test_a_task_with_a_session_of_its_own_does_not_wait_for_its_parents(async_sessions, mail):
    async def child():
        async with async_sessions.begin() as session:
            session.add(Order())
            return await mail.adispatch(1)

    async def parent():
        async with async_sessions() as session:
            await session.execute(insert(Order))
            return await asyncio.create_task(child())

    assert asyncio.run(parent()).status() == "ready"


@only("postgres")
def test_tasks_that_dispatch_while_sessions_commit_lose_no_job(app, async_sessions, mail):
    async def keep_dispatching(numbers, is_done):
        while not is_done.is_set():
            numbers.append(len(numbers))
            await mail.adispatch(numbers[-1])
            await asyncio.sleep(0)

    async def main():
        numbers, is_done = [], asyncio.Event()
        async with async_sessions() as first, async_sessions() as second:
            first.add(Order())
            second.add(Order())
            child = asyncio.create_task(keep_dispatching(numbers, is_done))
            await asyncio.sleep(0)
            await asyncio.gather(first.commit(), second.commit())
        is_done.set()
        await child
        return len(numbers)

    assert asyncio.run(main()) == app.total_size() > 1


def test_a_named_session_alone_decides(app, engine, sessions, mail):
    with sessions.begin() as around, Session(engine) as named:
        job = mail.using(session=named)
        undone = job.dispatch(1)
        named.rollback()
        kept, unnamed = app.dispatch_many([job.call(2), mail.call(3)])
        chain = app.chain(mail.call(4)).dispatch(session=named)
        assert app.total_size() == 0
        named.commit()
        around.rollback()

    assert statuses(undone, kept, unnamed, chain) == ["unknown", "ready", "unknown", "running"]


def test_an_async_session_can_be_named(async_sessions, mail):
    async def main():
        async with async_sessions() as session:
            handle = await mail.using(session=session).adispatch(1)
            assert await handle.astatus() == "unknown"
            await session.commit()
        return handle

    assert asyncio.run(main()).status() == "ready"


@only("sqlite")
def test_a_session_in_the_wrong_place_is_refused(app, engine, sessions, mail):
    with pytest.raises(ConfigError, match="object of type Engine as session="):
        mail.using(session=engine).dispatch(1)
    with sessions() as session, pytest.raises(InvalidArguments, match="workflow's own dispatch"):
        app.chain(mail.using(session=session).call(1)).dispatch()


def test_without_the_table_nothing_commits_and_the_error_gives_the_step(database, sessions, server):
    Order.__table__.create(sessions.kw["bind"])
    app = App("bare", url=server.url, integrations=[SQLAlchemy(sessions)])

    with pytest.raises(ConfigError, match=r"metadata=Base\.metadata"), sessions.begin() as session:
        session.add(Order())
        app.job(print).dispatch()

    assert database.count("orders") == 0


def test_alembic_finds_the_table(app, engine, database):
    database.query("DROP TABLE qworker_outbox")
    with engine.begin() as connection:
        context = MigrationContext.configure(connection)
        [create] = produce_migrations(context, Base.metadata).upgrade_ops.ops
        Operations(context).invoke(create)
        assert compare_metadata(context, Base.metadata) == []


@only("postgres", "mariadb")
def test_a_session_within_another_transaction_leaves_its_rows_to_that(
    app, database, engine, sessions, server, make_relay
):
    app.store.use_url(server.url)
    mail = app.job(print)
    for ends in ("rollback", "commit"):
        with engine.connect() as connection:
            outer = connection.begin()
            with sessions(bind=connection) as session, session.begin():
                mail.dispatch()
            getattr(outer, ends)()
    assert (app.total_size(), database.count()) == (0, 1)

    make_relay(app).do_round()
    assert app.total_size() == 1


@pytest.mark.parametrize("mode", ["create_savepoint", "conditional_savepoint"])
def test_in_a_tests_rolled_back_transaction_the_kit_sees_what_production_sends(
    app, engine, sessions, mode
):
    mail = app.job(lambda number: None, name="mail")
    with engine.connect() as connection, connection.begin() as outer, fake(app) as queue:
        sessions.configure(binds={Base: connection}, join_transaction_mode=mode)
        with sessions() as session:
            session.add(order := Order(id=7))
            mail.dispatch(1)
            queue.assert_not_dispatched(mail)
            session.commit()
            mail.dispatch(order.id)
        assert [job.args["number"] for job in queue.dispatched()] == [1, 7]
        outer.rollback()


def test_in_a_tests_transaction_a_hidden_write_holds_a_job_back(app, database, engine, sessions):
    mail = app.job(print)
    with engine.connect() as connection, connection.begin() as outer, fake(app) as queue:
        for statement in HIDDEN_WRITES[database.kind]:
            with sessions(bind=connection, join_transaction_mode="create_savepoint") as session:
                session.execute(text(statement))
                mail.dispatch()
        outer.rollback()

    queue.assert_not_dispatched(mail)


def test_a_job_under_drain_does_not_wait_for_the_tests_session(app, sessions, mail, queue):
    app.job(lambda: mail.dispatch(1) and None, name="parent").dispatch()
    with sessions.begin():
        assert queue.drain() == 2


@only("postgres")
def test_an_async_job_shares_the_tests_loop_and_its_uncommitted_rows(
    app, database, async_sessions, mail, queue
):
    @app.job
    async def count() -> int:
        async with async_sessions.begin() as session:
            await mail.adispatch(1)
            return len((await session.scalars(select(Order))).all())

    async def test():
        engine = create_async_engine(database.async_url)
        async with engine.connect() as connection, connection.begin() as outer:
            async_sessions.configure(bind=connection, join_transaction_mode="create_savepoint")
            await connection.execute(insert(Order))
            handle = await count.adispatch()
            assert await queue.adrain() == 2
            await outer.rollback()
        await engine.dispose()
        return handle

    assert asyncio.run(test()).result() == 2
