"""A lock that lives exactly as long as its holder."""

import contextvars
from types import TracebackType
from typing import Self

from qworker.durations import Duration, seconds
from qworker.errors import ConfigError, LockLost, LockTimeout
from qworker.handle import Patience
from qworker.keys import bounded
from qworker.owner import Owner
from qworker.store import Operation, Store

# Each thread and task has its own, so that they can share one Lock object.
_holdings: contextvars.ContextVar[tuple[tuple["Lock", Owner, str], ...]] = contextvars.ContextVar(
    "qworker_locks", default=()
)


class Lock:
    """Use it with `with` or `async with`. `token` grows with every new holder of the key."""

    def __init__(self, store: Store, key: str, wait: Duration) -> None:
        self._store, self._wait = store, seconds(wait, "wait")
        self.key = checked_key(key)
        self.token = 0

    def __enter__(self) -> Self:
        return self._store.run(self._acquire())

    async def __aenter__(self) -> Self:
        return await self._store.arun(self._acquire())

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._store.run(self._release(error))

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._store.arun(self._release(error))

    def _acquire(self) -> Operation[Self]:
        owner, patience = Owner(self._store), Patience(self._wait)
        holder = patience.token
        try:
            while True:
                verdict, value = yield ("lock", *owner.enrol(), holder, "lock:" + self.key)
                if verdict == b"held":
                    break
                if verdict == b"lost":
                    raise lost(self.key)
                yield patience.wait(value, timed_out(self.key, patience))
        except BaseException as error:
            yield from owner.abandon(error, "unlock", holder)
            raise
        self.token = value
        self._latest = owner, holder
        _holdings.set((*_holdings.get(), (self, owner, holder)))
        return self

    def _release(self, error: BaseException | None) -> Operation[None]:
        # Frameworks may leave a context manager in another context than they entered it in.
        own = [holding for holding in _holdings.get() if holding[0] is self]
        owner, holder = own[-1][1:] if own else self._latest
        _holdings.set(tuple(holding for holding in _holdings.get() if holding[2] != holder))
        if error:
            yield from owner.abandon(error, "unlock", holder)
        elif not (yield from owner.release("unlock", holder)):
            raise lost(self.key)


def checked_key(key: str) -> str:
    if not isinstance(key, str) or not key:
        raise ConfigError(f"a key must be a string that is not empty, not {key!r}")
    return bounded(key)


def timed_out(key: str, patience: Patience) -> LockTimeout:
    return LockTimeout(f"{key!r} was still held after {patience.span:g} s; see `qworker locks`")


def lost(key: str) -> LockLost:
    return LockLost(
        f"the lock on {key!r} was lost: this process was silent for longer than retry_after, "
        "or Redis lost its data. Someone else may have held it meanwhile"
    )
