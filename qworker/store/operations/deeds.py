"""Remembers operators' actions by name, so that each happens once however often it is sent."""

from collections.abc import Sequence
from typing import Any

from qworker.store.operations.request import Argument, Request

# In seconds.
DEED_KEEP = 86400


class NoteDeed(Request[str | None]):
    """Without an `outcome` it begins the deed. The reply is then None if that is new, or else its
    outcome, which is empty while there is none."""

    verb = "deed"
    name: str
    outcome: str = ""

    def arguments(self) -> Sequence[Argument]:
        return self.name, DEED_KEEP, self.outcome

    def read(self, reply: Any) -> str | None:
        return None if reply is None else reply.decode()
