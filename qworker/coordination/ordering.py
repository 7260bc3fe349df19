"""The rules that say which job goes next, and until when: priority, fairness, order and expiry."""

import math
import numbers
from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from qworker.coordination.templates import KeySource, Template
from qworker.errors import ConfigError
from qworker.util.durations import Duration, milliseconds

HIGHEST_PRIORITY = 100
# A turn is 1 / weight, and the scripts add turns up as floats.
_LEAST_WEIGHT, _MOST_WEIGHT = 0.001, 1_000_000
_LIKE_A_TIMESTAMP = 10**9


class Fair:
    """The keys that have waiting jobs take turns. A key with twice the `weight` gets twice as many.

    `weight` may be a function of the job's parameters.
    """

    def __init__(self, key: KeySource, weight: float | Callable[..., float] = 1) -> None:
        self.key = Template(key, "the fair key")
        self._weight = Template(weight, "the weight") if callable(weight) else _checked(weight)

    @property
    def templates(self) -> list[Template]:
        return [each for each in (self.key, self._weight) if isinstance(each, Template)]

    def weight_for(self, values: Mapping[str, Any]) -> float:
        weight = self._weight
        return _checked(weight.evaluate(values)) if isinstance(weight, Template) else weight

    def __repr__(self) -> str:
        weight = self._weight.label if isinstance(self._weight, Template) else f"{self._weight:g}"
        return f"Fair({self.key.label}{'' if weight == '1' else f', weight={weight}'})"


class Ordered:
    """Jobs with this key run one at a time, in the order of their dispatch.

    After a final failure the next goes on, or with "hold", waits until the failed job has been
    retried or forgotten. Keys are shared by all of an app's jobs.
    """

    def __init__(
        self, key: KeySource, on_failure: Literal["continue", "hold"] = "continue"
    ) -> None:
        if on_failure not in ("continue", "hold"):
            raise ConfigError(f"on_failure must be 'continue' or 'hold', not {on_failure!r}")
        self.key = Template(key, "the ordered key")
        self.holds = on_failure == "hold"

    def __repr__(self) -> str:
        rule = ", on_failure='hold'" if self.holds else ""
        return f"Ordered({self.key.label}{rule})"


class Expiry(NamedTuple):
    """In milliseconds: either a span from when the job is due, or a moment."""

    span: int | None = None
    at: int | None = None


def expiry_of(expires: Duration | datetime | None) -> Expiry:
    if expires is None:
        return Expiry()
    if not isinstance(expires, datetime):
        span = milliseconds(expires, "expires", positive=True)
        if isinstance(expires, int | float) and expires > _LIKE_A_TIMESTAMP:
            raise ConfigError(
                f"expires={expires!r} would be a duration of decades; for a moment, pass "
                "datetime.fromtimestamp(..., UTC)"
            )
        return Expiry(span=span)
    if expires.utcoffset() is None:
        raise ConfigError(
            "expires must be a duration, or a datetime with a time zone, such as "
            f"datetime.now(UTC), not {expires!r}"
        )
    return Expiry(at=max(math.floor(expires.timestamp() * 1000), 1))


def checked_priority(priority: Any) -> int:
    is_whole = isinstance(priority, numbers.Integral) and not isinstance(priority, bool)
    if not (is_whole and abs(priority) <= HIGHEST_PRIORITY):
        raise ConfigError(
            f"priority must be a whole number from -{HIGHEST_PRIORITY} to {HIGHEST_PRIORITY}, "
            f"where higher goes first, not {priority!r}"
        )
    return int(priority)


def _checked(weight: Any) -> float:
    is_number = isinstance(weight, numbers.Real | Decimal) and not isinstance(weight, bool)
    if not (is_number and weight == weight and _LEAST_WEIGHT <= weight <= _MOST_WEIGHT):
        raise ConfigError(
            f"a weight must be a positive number, from {_LEAST_WEIGHT} to {_MOST_WEIGHT:,}, "
            f"not {weight!r}"
        )
    return float(weight)
