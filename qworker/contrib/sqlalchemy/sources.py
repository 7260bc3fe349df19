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
        """Those that were given; or else the factories'; or else those of the whole process."""
        binds = [] if self._engines else [_binds_of(maker) for maker in self._makers]
        engines = [*self._engines, *(engine for each in binds for engine in each)]
        if not (self._engines or (binds and all(binds))):
            found = (each for each in gc.get_objects() if type(each) is Engine)
            engines += [each for each in found if each.name in _DATABASES]
        # Not by their URLs, which say nothing of `creator` or `connect_args`.
        return list({each.pool: each for each in engines if not _is_in_memory(each)}.values())


def sync_session_of(given: Any) -> Session | None:
    """For a Session or an AsyncSession, or the present one of a scoped session."""
    session = given() if hasattr(given, "session_factory") else given
    session = getattr(session, "sync_session", session)
    return session if isinstance(session, Session) else None


def _is_in_memory(engine: Engine) -> bool:
    """No other process can reach it then."""
    return engine.name == "sqlite" and engine.url.database in (None, "", ":memory:")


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
