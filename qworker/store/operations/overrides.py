"""An operator's overrides of the counts of limits."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from qworker.store.operations.request import Argument, Request

# Which of a key's limits: all, its concurrency, or the rate limit with this `per`, in milliseconds.
Scope = Literal["all", "concurrency"] | int

_STORED_SCOPES: dict[Scope, str] = {"all": "*", "concurrency": "lock"}
_SCOPES = {stored.encode(): scope for scope, stored in _STORED_SCOPES.items()}


class Override(Struct):
    key: str
    scope: Scope
    count: int
    ends: int | None


class SetOverride(Request[int]):
    """Without a count, it ends the override. The reply is how many it has replaced or ended."""

    verb = "override"
    key: str
    scope: Scope
    count: int | None
    milliseconds: int | None = None

    def arguments(self) -> Sequence[Argument]:
        count = "" if self.count is None else self.count
        return self.key, _STORED_SCOPES.get(self.scope, self.scope), count, self.milliseconds or 0


class ListOverrides(Request[list[Override]]):
    verb = "overrides"

    def read(self, reply: Any) -> list[Override]:
        return [
            Override(key.decode(), _SCOPES.get(scope) or int(scope), count, ends or None)
            for key, scope, count, ends in sorted(reply)
        ]
