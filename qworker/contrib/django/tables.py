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
        is_default = self.database == DEFAULT_DB_ALIAS
        command = "manage.py migrate" + ("" if is_default else f" --database {self.database}")
        return (
            f'add "qworker.contrib.django" to INSTALLED_APPS, and run `{command}`. Any router '
            f"must allow the app {LABEL!r} there, and a migration that dispatches must depend on it"
        ) + ("" if is_default else '. Or leave it out, as in Django(outbox=["default"])')

    def close(self) -> None:
        self._connection.close()


def own_table(app_name: str, alias: str) -> DjangoTable:
    return DjangoTable(app_name, connection_beside(connections[alias]))


def connection_beside(connection: BaseDatabaseWrapper) -> BaseDatabaseWrapper:
    """A new one, and not from the pool, which jobs may have emptied."""
    settings = connection.settings_dict
    options = {name: value for name, value in settings["OPTIONS"].items() if name != "pool"}
    return type(connection)(settings | {"OPTIONS": options, "AUTOCOMMIT": True}, connection.alias)
