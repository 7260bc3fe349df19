"""How a job stands, as its users see it: its status, its progress, and why it failed."""

import enum
from typing import Any, Literal

from msgspec import Struct

Cause = Literal["exception", "timeout", "crash", "invalid", "cancelled", "expired"]


class Status(enum.StrEnum):
    DELAYED = "delayed"
    READY = "ready"
    BLOCKED = "blocked"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    DROPPED = "dropped"
    UNKNOWN = "unknown"


# A job with one of these has not ended.
PENDING = frozenset({Status.DELAYED, Status.READY, Status.BLOCKED, Status.RUNNING})


class Failure(Struct, frozen=True, kw_only=True):
    """Why a job was given up. `args` are its arguments by name, as plain JSON values."""

    job_id: str = ""
    job: str = ""
    args: dict[str, Any] = {}
    cause: Cause
    error_type: str
    error: str
    traceback: str = ""
    attempts: int = 0


class Progress(Struct, frozen=True):
    done: float
    total: float | None = None
    message: str = ""
