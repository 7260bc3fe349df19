"""The outbox on SQLAlchemy's connections."""

import os
from collections.abc import Sequence
from typing import Any

import sqlalchemy
from sqlalchemy import Column, Connection, Engine, Integer, MetaData, String, Text
from sqlalchemy.dialects.mysql import LONGTEXT

from qworker.contrib.sqlalchemy.connections import SideConnection, run_sql
from qworker.outbox.table import NAME, Table


def define_table(metadata: MetaData) -> sqlalchemy.Table:
    return sqlalchemy.Table(
        NAME,
        metadata,
        Column("id", String(42), primary_key=True),
        Column("app", String(200), nullable=False),
        Column("home", String(200), nullable=False),
        Column("length", Integer, nullable=False),
        Column("body", Text().with_variant(LONGTEXT(), "mysql", "mariadb"), nullable=False),
        Column("problem", Text),
        # Several apps may share the metadata.
        keep_existing=True,
    )


class _EngineTable(Table):
    def __init__(self, app_name: str, definition: sqlalchemy.Table, engine: Engine) -> None:
        # Not the host or the driver, which may differ between a web server and a worker.
        database = os.path.basename(engine.url.database or "") or engine.name
        quoted_name = engine.dialect.identifier_preparer.format_table(definition)
        super().__init__(app_name, database, quoted_name)

    def how_to_create(self) -> str:
        return (
            "pass metadata=Base.metadata to SQLAlchemy(...), import the App in Alembic's env.py, "
            "and run `alembic revision --autogenerate` and `alembic upgrade head`; without "
            "Alembic, call Base.metadata.create_all(engine)"
        )


class ConnectionTable(_EngineTable):
    """On one of the app's connections: within its transaction, or else in one of its own."""

    def __init__(self, app_name: str, definition: sqlalchemy.Table, connection: Connection) -> None:
        super().__init__(app_name, definition, connection.engine)
        self._connection, self._is_borrowed = connection, False

    def execute(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        if self._connection.closed:
            self._connection, self._is_borrowed = self._connection.engine.connect(), True
        if self._connection.in_transaction():
            return run_sql(self._connection, sql, parameters)
        with self._connection.begin():
            return run_sql(self._connection, sql, parameters)

    def close(self) -> None:
        if self._is_borrowed:
            self._connection.close()


class OwnTable(_EngineTable):
    def __init__(self, app_name: str, definition: sqlalchemy.Table, engine: Engine) -> None:
        super().__init__(app_name, definition, engine)
        self._side = SideConnection(engine)

    def execute(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        return self._side.run(sql, parameters)

    def close(self) -> None:
        self._side.close()
