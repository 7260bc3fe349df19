"""Finds out whether a transaction has written, and so whether anybody is going to commit it."""

import re
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from qworker.contrib.sqlalchemy.connections import in_greenlet, is_autocommit
from qworker.contrib.statements import POSTGRES_HAS_WRITTEN

_POSTGRES_ROWS_WRITTEN = (
    "SELECT SUM(pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid)"
    " + pg_stat_get_xact_tuples_deleted(oid)) FROM pg_class WHERE relkind = 'r'"
)
_FIRST_WORD = re.compile(r"(?:\s|/\*.*?\*/|(?:--|#)[^\n]*)*+(\w*)", re.S)


class Use:
    """One connection, in one transaction of a session.

    With `is_joined`, that may lie within another, such as a test's, whose writes are not its own.
    """

    def __init__(self, connection: Connection, *, is_joined: bool) -> None:
        self.connection, self._is_joined = connection, is_joined
        starts_clean = connection.dialect.name == "postgresql" and not is_joined
        self._writes_before = 0 if starts_clean else self._count_writes()
        self.is_known_to_have_written = False

    def note_statement(self, cursor: Any, statement: str, context: Any) -> None:
        self.is_known_to_have_written = self.is_known_to_have_written or _is_plainly_a_write(
            cursor, statement, context
        )

    def awaits_commit(self) -> bool:
        connection = self.connection
        if connection.closed or connection.invalidated:
            return self.is_known_to_have_written
        if is_autocommit(connection):
            return False
        if not self.is_known_to_have_written:
            self.is_known_to_have_written = self._ask_database()
        return self.is_known_to_have_written

    def _ask_database(self) -> bool:
        try:
            return self._count_writes() not in (None, self._writes_before)
        except SQLAlchemyError:
            return False  # The transaction has failed, so it will never commit.

    def _count_writes(self) -> int | None:
        """A number that changes with the first write. None if the database cannot be asked."""
        connection, dialect = self.connection, self.connection.dialect
        if dialect.name == "sqlite":
            return getattr(connection.connection.driver_connection, "total_changes", None)
        # MySQL cannot tell, and blocking code cannot use an async connection.
        if dialect.name != "postgresql" or (dialect.is_async and not in_greenlet()):
            return None
        question = _POSTGRES_ROWS_WRITTEN if self._is_joined else POSTGRES_HAS_WRITTEN
        return int(connection.exec_driver_sql(question).scalar_one())


def _is_plainly_a_write(cursor: Any, statement: str, context: Any) -> bool:
    """Spares the question, and is all that there is to go by where it cannot be asked."""
    parts = getattr(getattr(context, "compiled", None), "ctes", None) or ()
    match = _FIRST_WORD.match(statement)
    verb = match[1].upper() if match else ""
    return (
        verb in ("INSERT", "REPLACE", "UPDATE", "DELETE")
        or getattr(context, "isddl", False)
        or any(part.element.is_dml for part in parts)
        or (verb != "SELECT" and not cursor.description and cursor.rowcount > 0)
    )
