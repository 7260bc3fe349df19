"""The outbox on a Django connection."""

from collections.abc import Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from qworker.outbox.table import Table

LABEL = "qworker"


class DjangoTable(Table):
    def __init__(self, app_name: str, connection: BaseDatabaseWrapper) -> None:
        super().__init__(app_name, connection.alias)
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        with self._connection.cursor() as cursor:
            cursor.execute(sql.replace("?", "%s"), parameters)
            return list(cursor.fetchall()) if sql.startswith("SELECT") else []

    def how_to_create(self) -> str:
        alias = self.database
        step = 'add "qworker.contrib.django" to INSTALLED_APPS, and run `manage.py migrate'
        if alias == DEFAULT_DB_ALIAS:
            return f"{step}`"
        return (
            f"{step} --database {alias}` with routers that allow the app {LABEL!r} there; "
            'or name the databases that have one, as in Django(outbox=["default"])'
        )

    def close(self) -> None:
        self._connection.close()


def own_table(app_name: str, alias: str) -> DjangoTable:
    return DjangoTable(app_name, connection_beside(connections[alias]))


def connection_beside(connection: BaseDatabaseWrapper) -> BaseDatabaseWrapper:
    """A new one, and not from the pool, which jobs may have emptied."""
    settings = connection.settings_dict
    options = {name: value for name, value in settings["OPTIONS"].items() if name != "pool"}
    return type(connection)(settings | {"OPTIONS": options, "AUTOCOMMIT": True}, connection.alias)
