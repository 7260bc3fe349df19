"""The outbox on SQLAlchemy's connections."""

import os
from collections.abc import Sequence
from typing import Any

import sqlalchemy
from sqlalchemy import Column, Connection, Engine, Integer, MetaData, String, Text
from sqlalchemy.dialects.mysql import LONGTEXT

from qworker.contrib.sqlalchemy.connections import SideConnection, connect, run_sql
from qworker.outbox.table import NAME, Table


def define_table(metadata: MetaData, schema: str | None = None) -> sqlalchemy.Table:
    return sqlalchemy.Table(
        NAME,
        metadata,
        Column("id", String(42), primary_key=True),
        Column("app", String(200), nullable=False),
        Column("home", String(200), nullable=False),
        Column("length", Integer, nullable=False),
        Column("body", Text().with_variant(LONGTEXT(), "mysql", "mariadb"), nullable=False),
        Column("problem", Text),
        schema=schema,
        # Several apps may share the metadata.
        keep_existing=True,
    )


class _EngineTable(Table):
    def __init__(self, app_name: str, definition: sqlalchemy.Table, engine: Engine) -> None:
        # Not the host or the driver, which may differ between a web server and a worker.
        database = os.path.basename(engine.url.database or "") or engine.name
        super().__init__(app_name, database)
        self._definition, self._dialect = definition, engine.dialect

    @property
    def _schema(self) -> str | None:
        """Known once the engine has connected."""
        return self._definition.schema or self._dialect.default_schema_name

    def _run_on(self, connection: Connection, sql: str, parameters: Sequence[object]) -> list[Any]:
        # With its schema, or a tenant's `search_path` could lead to a table that no relay reads.
        if self._schema:
            schema = self._dialect.identifier_preparer.quote_schema(self._schema)
            sql = sql.replace(NAME, f"{schema}.{NAME}")
        if connection.in_transaction():
            return run_sql(connection, sql, parameters)
        with connection.begin():
            return run_sql(connection, sql, parameters)

    def how_to_create(self) -> str:
        return (
            "pass metadata=Base.metadata to SQLAlchemy(...), import the App in Alembic's env.py, "
            "and run `alembic revision --autogenerate` and `alembic upgrade head`; without "
            "Alembic, call Base.metadata.create_all(engine). It belongs in the schema "
            f"{self._schema!r}, unless you name another with SQLAlchemy(..., schema=...)"
        )


class ConnectionTable(_EngineTable):
    """On one of the app's connections: within its transaction, or else in one of its own."""

    def __init__(self, app_name: str, definition: sqlalchemy.Table, connection: Connection) -> None:
        super().__init__(app_name, definition, connection.engine)
        self._connection, self._is_borrowed = connection, False

    def execute(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        if self._connection.closed:
            self._connection, self._is_borrowed = connect(self._connection.engine), True
        return self._run_on(self._connection, sql, parameters)

    def close(self) -> None:
        if self._is_borrowed:
            self._connection.close()


class OwnTable(_EngineTable):
    def __init__(self, app_name: str, definition: sqlalchemy.Table, engine: Engine) -> None:
        super().__init__(app_name, definition, engine)
        self._side = SideConnection(engine)

    def execute(self, sql: str, parameters: Sequence[object]) -> list[Any]:
        return self._side.use(lambda connection: self._run_on(connection, sql, parameters))

    def close(self) -> None:
        self._side.close()
