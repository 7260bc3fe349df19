"""A job's steps, as they are stored. Each is a field of one hash, under its kind and name."""

import enum

import msgspec
from msgspec import Struct

MOST_STEPS = 10_000


class StepKind(enum.StrEnum):
    """Named after the methods of a running job."""

    STEP = "step"
    SLEEP = "sleep"
    RECEIVE = "receive"
    CHILD = "child"


class StepStatus(enum.StrEnum):
    SUCCEEDED = "succeeded"
    ELAPSED = "elapsed"  # a sleep is over, or a signal has not come in time
    FAILED = "failed"  # a child has; or a result could not be stored
    CANCELLED = "cancelled"
    DROPPED = "dropped"


class Ending(Struct):
    """How a step has ended."""

    status: StepStatus
    value: str = ""


class Step(Struct, omit_defaults=True, gc=False):
    status: StepStatus | None = None  # none while it waits
    # A step's result or a signal, as JSON; or why a result is missing. For a child, its Summary
    # or the Failure that has made it fail.
    value: str = ""
    payload: str | None = None  # the id under which a large value is stored instead
    number: int = 0  # its place among the job's steps; 0 for a signal that it has not asked for yet
    label: str | None = None  # what to show, if its name holds a secret
    started: float = 0
    ended: float = 0
    span: int | None = None  # for how long it may wait
    due: float | None = None  # and so until when
    expects: str | None = None  # the type of the signal, as `codec/references.py` writes it
    is_secret: bool = False  # that type has parts that are never shown
    is_text: bool = False  # the signal was typed on a command line, and is read by that type
    is_described: bool = False  # the result's function had no annotation, so it names its own types
    is_refused: bool = False  # the signal does not fit, so another may take its place
    child: str | None = None
    revivals: int = 0  # as in State, when it began
    # Set once the job has caught its error and gone on. Until then, a retry may end it otherwise.
    raised: Ending | None = None

    @property
    def child_ending(self) -> Ending | None:
        """As its parent sees it. The child may have been retried since that was fixed."""
        return self.raised or (Ending(self.status, self.value) if self.status else None)


class Suspension(Struct, omit_defaults=True):
    """What a job waits for. It runs again as soon as any of that has happened."""

    due: float | None = None  # the first of its timers
    span: int | None = None  # the whole length of that one, unless it is for a set moment
    listens: bool = False  # for a signal or a child


class Adoption(Struct):
    """Makes a job or workflow the child of a running job."""

    parent: str
    lease: str
    field: str
    step: Step


def field_of(kind: StepKind, name: str) -> str:
    return f"{kind}:{name}"


def read_field(field: str) -> tuple[StepKind, str]:
    kind, _, name = field.partition(":")
    return StepKind(kind), name


decode_step = msgspec.msgpack.Decoder(Step).decode
