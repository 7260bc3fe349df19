"""Gates as callers outside the queue use them: locks and rate limits."""

import enum
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from qworker.store.format.gates import Gate, lock_name
from qworker.store.operations.leases import Enrolment
from qworker.store.operations.request import Argument, Question, Request


class Turn(enum.Enum):
    """How a caller stands who has asked for a gate."""

    HELD = b"held"
    WAITING = b"wait"  # it is in line, and its holder is signalled when that changes
    LOST = b"lost"  # its lease is gone


class LockReply(Struct):
    turn: Turn
    token: int = 0  # the fencing token, which grows with every new holder


class TakeLock(Request[LockReply]):
    """Takes the lock, or a place in its line. `holder` names this one taking of it.

    After a dot it names the task or thread, which within one job may take the lock again.
    """

    verb = "lock"
    enrolment: Enrolment
    holder: str
    key: str

    def arguments(self) -> Sequence[Argument]:
        return *self.enrolment, self.holder, lock_name(self.key)

    def read(self, reply: Any) -> LockReply:
        turn, *token = reply
        return LockReply(Turn(turn), *token)


class Unlock(Question):
    """Gives up a lock, a computation, or a place in line. True if it was held."""

    verb = "unlock"
    owner: str
    lease: str
    holder: str


class Spent(Struct):
    allowed: bool
    remaining: int
    wait: int  # milliseconds until there is room


class SpendStart(Request[Spent | None]):
    """Spends one start of a rate limit, if it has room. `token` tells the starts apart.

    None means to ask again, because there were many outdated starts to drop first.
    """

    verb = "attempt"
    gate: Gate
    token: str

    def arguments(self) -> Sequence[Argument]:
        return msgspec.json.encode(self.gate), self.token

    def read(self, reply: Any) -> Spent | None:
        if not reply:
            return None
        allowed, remaining, wait = reply
        return Spent(bool(allowed), remaining, wait)


class ReleaseLock(Question):
    """For an operator. False unless the holder with that token has it, outside any job."""

    verb = "lock_release"
    key: str
    token: int

    def arguments(self) -> Sequence[Argument]:
        return lock_name(self.key), self.token
