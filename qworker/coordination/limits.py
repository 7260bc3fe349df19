"""The rules that keep a job from being queued twice, or from starting now.

Each is resolved at dispatch into a unique key or a gate, which the scripts then enforce.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

from msgspec import Struct

from qworker.coordination.templates import KeySource, Template, bounded, digest_of_call
from qworker.errors import ConfigError
from qworker.store.format.gates import Gate, lock_name, rate_name, unique_name
from qworker.store.format.records import UniqueKey
from qworker.util.durations import Duration, milliseconds

Count = int | Callable[..., int]

_MOST = 1_000_000_000


class Limit:
    """The base of Concurrency and RateLimit. Keys are shared by all of an app's jobs."""

    _per: int | None = None

    def __init__(
        self,
        key: KeySource,
        count: Count,
        *,
        drop: bool = False,
        release_after: Duration | None = None,
    ) -> None:
        self.key = Template(key, "a limit's key")
        self.count = Template(count, "a limit's count") if callable(count) else _checked(count)
        self.drop = drop
        self._after = _optional(release_after, "release_after")
        if drop and self._after:
            raise ConfigError("a limit cannot both drop a job and release it later; choose one")

    @property
    def templates(self) -> list[Template]:
        return [self.key, self.count] if isinstance(self.count, Template) else [self.key]

    def gate(self, values: Mapping[str, Any]) -> Gate:
        count = self.count if isinstance(self.count, int) else _checked(self.count.evaluate(values))
        key = self.key.render(values)
        name = rate_name(key, self._per) if self._per else lock_name(key)
        return Gate(name, count, self._per, self.drop, self._after)

    def __repr__(self) -> str:
        count = self.count if isinstance(self.count, int) else self.count.label
        per = f", per={self._per / 1000:g}" if self._per else ""
        drop = ", drop=True" if self.drop else ""
        return f"{type(self).__name__}({self.key.label}, {count}{per}{drop})"


class Concurrency(Limit):
    """At most `count` jobs with this key run at once."""


class WithoutOverlapping(Concurrency):
    """One job with this key runs at a time. It is the lock that `app.lock(key)` takes."""

    def __init__(
        self, key: KeySource, *, drop: bool = False, release_after: Duration | None = None
    ) -> None:
        super().__init__(key, 1, drop=drop, release_after=release_after)


class RateLimit(Limit):
    """At most `count` starts with this key in any span of `per`."""

    def __init__(
        self,
        key: KeySource,
        count: Count,
        per: Duration,
        *,
        drop: bool = False,
        release_after: Duration | None = None,
    ) -> None:
        super().__init__(key, count, drop=drop, release_after=release_after)
        self._per = milliseconds(per, "per", positive=True)


class Verdict(Struct, frozen=True):
    """The answer of `app.attempt`. It is true if the attempt was allowed."""

    allowed: bool
    remaining: int
    retry_after: float

    def __bool__(self) -> bool:
        return self.allowed


class Unique:
    """While a job with this key is pending, dispatching another returns the first one's handle.

    Without a key, all the arguments are the key.
    """

    _wait: int | None = None
    _max_wait: int | None = None

    def __init__(
        self,
        key: KeySource | None = None,
        until: Literal["finished", "started"] = "finished",
        ttl: Duration | None = None,
    ) -> None:
        if until not in ("finished", "started"):
            raise ConfigError(f"until must be 'finished' or 'started', not {until!r}")
        self.key = None if key is None else Template(key, "the unique key")
        self._until = until
        self._ttl = _optional(ttl, "ttl")

    def resolve(
        self, job: str, values: Mapping[str, Any], given: Collection[str]
    ) -> tuple[UniqueKey, Gate | None]:
        """The key and, if a second job can be admitted early, the gate that keeps them apart.

        Those of `values` that are not `given` are defaults.
        """
        text = self.key.render(values) if self.key else digest_of_call(values, given)
        key, until_started = bounded(f"{job}:{text}"), self._until == "started"
        gate = Gate(unique_name(key), 1) if until_started or self._ttl else None
        return UniqueKey(key, until_started, self._ttl, self._wait, self._max_wait), gate

    def __repr__(self) -> str:
        key = self.key.label if self.key else "all arguments"
        rule = f"wait={self._wait / 1000:g}" if self._wait else f"until={self._until!r}"
        return f"{type(self).__name__}({key}, {rule})"


class Debounce(Unique):
    """Keeps one waiting job for each key, with the latest arguments, until they stop coming."""

    def __init__(
        self, key: KeySource | None = None, wait: Duration = 5, max_wait: Duration | None = None
    ) -> None:
        super().__init__(key, "started")
        self._wait = milliseconds(wait, "wait", positive=True)
        self._max_wait = _optional(max_wait, "max_wait")


def _optional(value: Duration | None, what: str) -> int | None:
    return None if value is None else milliseconds(value, what, positive=True)


def _checked(count: object) -> int:
    if isinstance(count, bool) or not isinstance(count, int) or not 0 < count <= _MOST:
        raise ConfigError(f"a limit must be a whole number from 1 to {_MOST:,}, not {count!r}")
    return count
