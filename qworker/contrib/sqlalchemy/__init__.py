"""SQLAlchemy: dispatches that commit with their session, sync or async."""

from qworker.errors import MissingExtra

try:
    import sqlalchemy  # noqa: F401
except ImportError as error:
    raise MissingExtra("sqlalchemy", error) from error

from qworker.contrib.sqlalchemy.integration import SQLAlchemy

__all__ = ["SQLAlchemy"]
