"""Reads what the integration was given: which sessions to follow, and which databases they use."""

import gc
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.orm import Session, sessionmaker

from qworker.errors import ConfigError

_DATABASES = ("postgresql", "mysql", "mariadb", "sqlite")


class Sources:
    def __init__(self, sources: Sequence[object]) -> None:
        self._engines = [engine for each in sources if (engine := _engine_of(each))]
        self._makers = [getattr(s, "session_factory", s) for s in sources if not _engine_of(s)]
        self.session_classes = {_session_class(maker) for maker in self._makers or [Session]}

    def engines(self) -> list[Engine]:
        """One for each database. Where the sources name none, those of the whole process."""
        binds = [_binds_of(maker) for maker in self._makers]
        engines = [*self._engines, *(engine for each in binds for engine in each)]
        if not (self._engines or (binds and all(binds))):
            found = (each for each in gc.get_objects() if type(each) is Engine)
            engines += [engine for engine in found if engine.name in _DATABASES]
        by_database: dict[object, Engine] = {}
        for engine in sorted(engines, key=lambda each: each.dialect.is_async):
            url = engine.url
            # No other process can reach a database in memory.
            if engine.name != "sqlite" or url.database not in (None, "", ":memory:"):
                place = url.host, url.port, url.query.get("host")
                by_database.setdefault((engine.name, place, url.database), engine)
        return list(by_database.values())


def sync_session_of(given: Any) -> Session | None:
    """For a Session or an AsyncSession, or the present one of a scoped session."""
    session = given() if hasattr(given, "session_factory") else given
    session = getattr(session, "sync_session", session)
    return session if isinstance(session, Session) else None


def _engine_of(source: Any) -> Engine | None:
    engine = getattr(source, "sync_engine", source)
    return engine if isinstance(engine, Engine) else None


def _binds_of(maker: Any) -> list[Engine]:
    """Read late, since `configure` may come after the integration."""
    options = getattr(maker, "kw", {})
    binds = [options.get("bind"), *(options.get("binds") or {}).values()]
    return [engine for bind in binds if (engine := _engine_of(bind))]


def _session_class(maker: Any) -> type[Session]:
    """The class whose events are those of this factory's sessions."""
    if isinstance(maker, sessionmaker):
        return maker.class_
    if hasattr(getattr(maker, "class_", None), "sync_session_class"):
        # Unlike a sessionmaker, an async one has no class of its own until it is given one.
        base = maker.kw.get("sync_session_class") or maker.class_.sync_session_class
        own = type(base.__name__, (base,), {})
        maker.configure(sync_session_class=own)
        return own
    kind = getattr(maker, "sync_session_class", maker)
    if isinstance(maker, type) and issubclass(kind, Session):
        return kind  # type: ignore[no-any-return]
    raise ConfigError(
        "SQLAlchemy takes a sessionmaker, an async_sessionmaker, a scoped session, a Session class "
        f"or an engine, not an object of type {type(maker).__name__}"
    )
