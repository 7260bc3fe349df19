"""A chain or batch on its way to Redis, and as it is stored there.

It is written as a series of steps: open it, add its members, and seal it. A nested workflow's steps
stand among those of its parent. `lua/helpers/flow_states.lua` has its transitions.
"""

import enum
from collections.abc import Iterator

from msgspec import Struct

from qworker.store.format.records import Envelope
from qworker.store.format.states import Summary
from qworker.store.format.steps import Adoption


class OpenFlow(Struct, tag="open"):
    flow: str
    kind: str
    name: str
    parent: str | None
    allows_failures: bool
    callbacks: dict[str, Envelope]  # by `then`, `catch` and `finally`
    collects: bool = False
    adoption: Adoption | None = None  # if it is a job's child


class AddMember(Struct, tag="add", gc=False):
    flow: str
    member: Envelope | str  # a job, or the id of a nested workflow


class SealFlow(Struct, tag="seal"):
    """Says that the producer has added every member."""

    flow: str


FlowStep = OpenFlow | AddMember | SealFlow


class FlowPart(Struct):
    """As many steps of the workflow `root` as one script should take."""

    root: str
    exists: bool
    steps: list[FlowStep]

    def members(self) -> Iterator[Envelope]:
        for step in self.steps:
            if isinstance(step, AddMember) and isinstance(step.member, Envelope):
                yield step.member

    def envelopes(self) -> list[Envelope]:
        """Those of the callbacks too."""
        opened = (step for step in self.steps if isinstance(step, OpenFlow))
        return [*(each for step in opened for each in step.callbacks.values()), *self.members()]


class FlowStatus(enum.StrEnum):
    """How far a workflow is."""

    HELD = "held"  # the workflow around it has not started it yet, or its parent still writes it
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
    parent: str | None  # the workflow around it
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
