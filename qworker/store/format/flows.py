"""A chain or batch as it is stored. `lua/helpers/flow_states.lua` has its transitions."""

import enum

from msgspec import Struct

from qworker.store.format.states import Summary


class FlowStatus(enum.StrEnum):
    """How far a workflow is."""

    HELD = "held"  # the workflow around it has not started it yet
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    DROPPED = "dropped"  # a chain whose first link was a duplicate


class FlowStop(enum.StrEnum):
    """Why a workflow lets no more members start."""

    FAILURE = "failure"  # of a member; retrying that member lifts the stop
    HALT = "halt"  # the same, in the workflow around it
    CANCEL = "cancel"  # final


class StoredFlow(Struct, kw_only=True):
    status: FlowStatus
    stop: FlowStop | None
    kind: str
    name: str
    error: str
    # Of the last link, for a chain that has succeeded and was looked at alone.
    result: Summary | None
    created: int | None
    ended: int | None
    total: int
    unstarted: int
    succeeded: int
    failed: int
    cancelled: int
    dropped: int

    @property
    def has_ended(self) -> bool:
        return self.status not in (FlowStatus.HELD, FlowStatus.RUNNING)
