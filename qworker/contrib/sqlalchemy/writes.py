"""Finds out whether a transaction has written, and so whether anybody is going to commit it."""

import re
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from qworker.contrib.sqlalchemy.connections import in_greenlet

_WRITE_WITH_RETURNING = re.compile(r"\s*(INSERT|REPLACE|UPDATE|DELETE)\b", re.I)


class Use:
    """One connection, in one transaction of a session.

    With `is_joined`, that may lie within another, such as a test's, whose writes are not its own.
    """

    def __init__(self, connection: Connection, *, is_joined: bool) -> None:
        self.connection, self._is_joined = connection, is_joined
        self._changes_before = self._changes()
        self.is_known_to_have_written = self._is_in_doubt = False

    def note_statement(self, cursor: Any, statement: str, context: Any) -> None:
        self._is_in_doubt = True
        self.is_known_to_have_written = self.is_known_to_have_written or _is_plainly_a_write(
            cursor, statement, context
        )

    def awaits_commit(self) -> bool:
        connection = self.connection
        if connection.closed or connection.invalidated:
            return self.is_known_to_have_written
        if is_autocommit(connection):
            return False
        if self._is_in_doubt and not self.is_known_to_have_written:
            self.is_known_to_have_written = self._ask_database()
        return self.is_known_to_have_written

    def _ask_database(self) -> bool:
        dialect = self.connection.dialect
        if dialect.name == "sqlite":
            return self._changes() != self._changes_before
        # MySQL cannot tell, and blocking code cannot use an async connection.
        is_out_of_reach = dialect.is_async and not in_greenlet()
        if dialect.name != "postgresql" or self._is_joined or is_out_of_reach:
            return False
        try:
            answer = self.connection.exec_driver_sql("SELECT txid_current_if_assigned()").scalar()
        except SQLAlchemyError:
            return False  # The transaction has failed, so it will never commit.
        self._is_in_doubt = False
        return answer is not None

    def _changes(self) -> int:
        """SQLite counts the rows that a connection has changed."""
        return getattr(self.connection.connection.driver_connection, "total_changes", 0)


def _is_plainly_a_write(cursor: Any, statement: str, context: Any) -> bool:
    parts = getattr(getattr(context, "compiled", None), "ctes", None) or ()
    return bool(
        any(getattr(context, kind, False) for kind in ("isinsert", "isupdate", "isdelete", "isddl"))
        or any(part.element.is_dml for part in parts)
        or (_WRITE_WITH_RETURNING.match(statement) if cursor.description else cursor.rowcount > 0)
    )


def is_autocommit(connection: Connection) -> bool:
    by_driver = getattr(connection.connection.dbapi_connection, "autocommit", None)
    # sqlite3's setting also stands where the app says BEGIN itself.
    is_by_driver = by_driver is True and connection.dialect.name != "sqlite"
    return is_by_driver or connection._is_autocommit_isolation()
