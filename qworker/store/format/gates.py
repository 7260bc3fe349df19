"""Gates, which keep a job from starting: a semaphore, or a window of starts for a rate limit."""

import enum

from msgspec import Struct


class GateKind(enum.StrEnum):
    """The start of a gate's name."""

    LOCK = "lock"  # `app.lock`, WithoutOverlapping and Concurrency
    RATE = "rate"
    CACHE = "cache"  # held while a cached value is computed
    UNIQUE = "unique"  # keeps apart two jobs that had the same unique key in turn
    KEY = "key"  # a unique key that a job waits for


class Gate(Struct, omit_defaults=True):
    """A semaphore, or with `per` a rate limit. `after` is a forced wait."""

    name: str
    count: int
    per: int | None = None
    drop: bool = False
    after: int | None = None


def lock_name(key: str) -> str:
    return f"lock:{key}"


def rate_name(key: str, per: int) -> str:
    return f"rate:{per}:{key}"


def unique_name(key: str) -> str:
    return f"unique:{key}"


class Holding(Struct):
    """One holder of a gate. Its owner is a running job, or else the lease itself."""

    lease: str
    owner: str
    since: float
    token: int | None = None


class GateState(Struct):
    name: str
    holders: list[Holding]
    waiting: int
    opens: float | None = None
    is_partial: bool = False  # more may be waiting than were counted

    @property
    def kind(self) -> GateKind:
        return GateKind(self.name.partition(":")[0])

    @property
    def key(self) -> str:
        """As the user wrote it."""
        return self.name.split(":", 2 if self.kind is GateKind.RATE else 1)[-1]
