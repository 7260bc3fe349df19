"""The states of a worker, and of each runner as its worker sees it.

Each table gives the next state for a state and an event. An event that is not listed for the
present state changes nothing.
"""

import enum
from typing import Literal

WorkerChange = Literal["set off", "out of work", "stop"]


class WorkerState(enum.Enum):
    """A pause is not among these: it can begin and end in any of them."""

    STARTING = enum.auto()  # no runner has been set off yet
    WORKING = enum.auto()
    WINDING_DOWN = enum.auto()  # out of work; its runners see to what they have begun
    STOPPING = enum.auto()  # asked to stop; its runners interrupt their jobs

    def after(self, event: WorkerChange) -> WorkerState:
        return _WORKER_TRANSITIONS.get((self, event), self)


_WORKER_TRANSITIONS = {
    (WorkerState.STARTING, "set off"): WorkerState.WORKING,
    (WorkerState.STARTING, "stop"): WorkerState.STOPPING,
    (WorkerState.WORKING, "out of work"): WorkerState.WINDING_DOWN,
    (WorkerState.WORKING, "stop"): WorkerState.STOPPING,
    (WorkerState.WINDING_DOWN, "stop"): WorkerState.STOPPING,
}


class RunnerState(enum.Enum):
    IMPORTING = enum.auto()  # the app
    LEASING = enum.auto()  # it waits for its lease to be opened
    WORKING = enum.auto()
    RETIRING = enum.auto()  # it claims no more, and exits once its jobs have ended
    DISMISSED = enum.auto()  # retired before it ever worked, and so killed

    def after(self, event: Literal["imported", "set off", "retire"]) -> RunnerState:
        return _RUNNER_TRANSITIONS.get((self, event), self)


_RUNNER_TRANSITIONS = {
    (RunnerState.IMPORTING, "imported"): RunnerState.LEASING,
    (RunnerState.IMPORTING, "retire"): RunnerState.DISMISSED,
    (RunnerState.LEASING, "set off"): RunnerState.WORKING,
    (RunnerState.LEASING, "retire"): RunnerState.DISMISSED,
    (RunnerState.WORKING, "retire"): RunnerState.RETIRING,
}
