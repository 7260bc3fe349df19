"""The state: what an app's lifespan has opened for the jobs of one runner, by name."""

import contextlib
import contextvars
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from qworker.errors import ConfigError


class State(dict[str, Any]):
    def __missing__(self, key: str) -> NoReturn:
        error = KeyError(key)
        error.add_note(
            f"The state holds {', '.join(map(repr, self)) or 'nothing'}. In a worker it is what "
            "the app's lifespan yields; in a test, pass state= to sandbox or fake."
        )
        raise error


present_state: contextvars.ContextVar[State] = contextvars.ContextVar("qworker_state")


@contextlib.contextmanager
def using_state(values: Mapping[str, Any] | None) -> Iterator[None]:
    if values is not None and not isinstance(values, Mapping):
        raise ConfigError(
            f'the state must be a dict, as in {{"http": client}}, not {type(values).__name__}'
        )
    # Not `reset`, which fails if a test's fixture ends in another context than it began in.
    before = present_state.get(State())
    present_state.set(State(values or {}))
    try:
        yield
    finally:
        present_state.set(before)
