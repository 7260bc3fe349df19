import asyncio
import contextvars
import gc
import threading
import uuid
from unittest import mock

import pytest
from sqlalchemy import create_engine, insert, select, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    Session,
    mapped_column,
    scoped_session,
    sessionmaker,
)

from qworker import App, ConfigError, QworkerError, StoreUnavailable, current_job
from qworker.contrib.sqlalchemy import SQLAlchemy


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    total: Mapped[int] = mapped_column(default=0)


@pytest.fixture
def engine(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/db")
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        connection.execute(insert(Order).values(id=1))
    yield engine
    engine.dispose()


@pytest.fixture
def sessions(engine):
    return sessionmaker(engine)


@pytest.fixture
def async_sessions(engine):
    async_engine = create_async_engine(engine.url.set(drivername="sqlite+aiosqlite"))
    yield async_sessionmaker(async_engine)
    asyncio.run(async_engine.dispose())


@pytest.fixture
def app(sessions, async_sessions):
    integration = SQLAlchemy(scoped_session(sessions), async_sessions)
    return App(f"t{uuid.uuid4().hex[:8]}", integrations=[integration])


@pytest.fixture
def mail(app, queue):
    @app.job(unique=True)
    def mail(order: int) -> None: ...

    return mail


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
        app.store, "run", lambda _: pytest.fail("a commit blocked the event loop")
    ):
        assert asyncio.run(main()) == ["ready", "unknown"] * 2
    assert asyncio.run(app.atotal_size()) == 2


def test_if_redis_is_down_the_commit_raises_and_the_session_stays_usable(sessions, own_server):
    app = App("down", url=own_server.url, integrations=[SQLAlchemy(sessions)])
    app.store.patience = 0
    own_server.kill()

    with sessions() as session:
        with pytest.raises(StoreUnavailable), session.begin():
            session.add(Order(id=2))
            app.job(lambda: None, name="mail").dispatch()

        assert session.scalars(select(Order.id)).all() == [1, 2]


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


def test_an_engine_is_refused_with_what_would_do(engine):
    with pytest.raises(ConfigError, match=r"takes a sessionmaker.*not an object of type Engine"):
        SQLAlchemy(engine)
