"""The rules that keep a job from being queued twice. Each is resolved at dispatch into a key."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from qworker.coordination.templates import KeySource, Template, bounded, digest_of_call
from qworker.errors import ConfigError
from qworker.store.format.gates import Gate, unique_name
from qworker.store.format.records import UniqueKey
from qworker.util.durations import Duration, milliseconds, optional_milliseconds


class Unique:
    """While a job with this key is pending, dispatching another returns the first one's handle.

    Without a key, all the arguments are the key. With `keep`, a job that has succeeded keeps its
    key for that long.
    """

    _wait: int | None = None
    _max_wait: int | None = None

    def __init__(
        self,
        key: KeySource | None = None,
        until: Literal["finished", "started"] = "finished",
        ttl: Duration | None = None,
        *,
        keep: Duration | None = None,
    ) -> None:
        if until not in ("finished", "started"):
            raise ConfigError(f"until must be 'finished' or 'started', not {until!r}")
        self.key = None if key is None else Template(key, "the unique key")
        self._until = until
        self._ttl = optional_milliseconds(ttl, "ttl")
        self.keep = optional_milliseconds(keep, "keep")
        if self.keep and until == "started":
            raise ConfigError(
                "until='started' frees the key as its job starts, and keep holds it after its end; "
                "choose one"
            )

    def resolve(
        self, job: str, values: Mapping[str, Any], given: Collection[str]
    ) -> tuple[UniqueKey, Gate | None]:
        """The key and, if a second job can be admitted early, the gate that keeps them apart.

        Those of `values` that are not `given` are defaults.
        """
        text = self.key.render(values) if self.key else digest_of_call(values, given)
        key, until_started = bounded(f"{job}:{text}"), self._until == "started"
        gate = Gate(unique_name(key), 1) if until_started or self._ttl else None
        return UniqueKey(key, until_started, self._ttl, self._wait, self._max_wait, self.keep), gate

    def __repr__(self) -> str:
        key = self.key.label if self.key else "all arguments"
        rule = f"wait={self._wait / 1000:g}" if self._wait else f"until={self._until!r}"
        keep = f", keep={self.keep / 1000:g}" if self.keep else ""
        return f"{type(self).__name__}({key}, {rule}{keep})"


class Debounce(Unique):
    """Keeps one waiting job for each key, with the latest arguments, until they stop coming."""

    def __init__(
        self, key: KeySource | None = None, wait: Duration = 5, max_wait: Duration | None = None
    ) -> None:
        super().__init__(key, "started")
        self._wait = milliseconds(wait, "wait", positive=True)
        self._max_wait = optional_milliseconds(max_wait, "max_wait")
