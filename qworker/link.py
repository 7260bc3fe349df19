"""All that a worker and its runners share: messages over a socket, and a board in memory."""

import contextlib
import mmap
import signal
import socket
import time
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from qworker.config import WorkOptions
from qworker.records import ScheduleSpec

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)


class Reason:
    """Why a runner leaves, besides the name of a signal."""

    RESTART = "restart"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    MAX_JOBS = "max-jobs"
    EMPTY = "empty"
    OUT_OF_WORK = (MAX_JOBS, EMPTY)


class Setup(Struct, tag=True):
    options: WorkOptions


class Hello(Struct, tag=True):
    """The runner has imported the app."""

    app: str
    url: str | None
    schedules: list[ScheduleSpec]


class Broken(Struct, tag=True):
    error: str


class Go(Struct, tag=True):
    """The runner's lease is open. `follow` are jobs to see to their end, whatever the quota."""

    lease: str
    worker: str
    follow: list[str]
    is_paused: bool = False


class Stop(Struct, tag=True):
    reason: str


class WindDown(Struct, tag=True):
    """Leave as soon as there is nothing to do."""


class Pause(Struct, tag=True):
    is_paused: bool


class Cancel(Struct, tag=True):
    job_id: str


class Overdue(Struct, tag=True):
    job_id: str


class Idle(Struct, tag=True):
    """The runner has found its queues empty."""


class Unfollowed(Struct, tag=True):
    """The runner is leaving before it has seen these jobs to their end."""

    job_ids: list[str]


class Leaving(Struct, tag=True):
    """The runner has decided to take no more jobs."""

    reason: str


Message = (
    Setup
    | Hello
    | Broken
    | Go
    | Stop
    | WindDown
    | Pause
    | Cancel
    | Overdue
    | Idle
    | Unfollowed
    | Leaving
)

_decode = msgspec.json.Decoder(Message).decode


class Link:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._lines = end.makefile("rb")

    def send(self, message: Message) -> None:
        """Takes no lock, so that a signal handler can call it. A dead peer is noticed elsewhere."""
        with contextlib.suppress(OSError):
            self.socket.sendall(msgspec.json.encode(message) + b"\n")

    def __iter__(self) -> Iterator[Message]:
        with contextlib.suppress(OSError):
            for line in self._lines:
                if line.endswith(b"\n"):
                    yield _decode(line)

    def close(self) -> None:
        self._lines.close()
        self.socket.close()


# In place of a deadline: the slot is free; its job has ended, and waits to be settled.
_FREE = 0.0
ENDED = -1.0

_ID_SIZE = 24
_EXCHANGES, _LISTENING, _SUSPENDED = -3, -2, -1


class Board:
    """For each slot, the job that has started and is not yet settled, and its deadline.

    A runner writes it with no message to anyone, and its worker reads it, even once the
    runner is dead. It holds the deadlines, the three figures below, and then the ids.
    """

    def __init__(self, slots: int, descriptor: int = -1) -> None:
        self._memory = mmap.mmap(descriptor, self.size(slots))
        self._first_id = 8 * (slots + 3)
        self._times = memoryview(self._memory)[: self._first_id].cast("d")

    @staticmethod
    def size(slots: int) -> int:
        return 8 * (slots + 3) + slots * _ID_SIZE

    def clock(self) -> float:
        """Seconds, without those during which the runner was suspended."""
        return time.monotonic() - self._times[_SUSPENDED]

    def discount(self, suspended: float) -> None:
        self._times[_SUSPENDED] += suspended

    @property
    def exchanges(self) -> int:
        """How many of the runner's exchanges Redis has answered."""
        return int(self._times[_EXCHANGES])

    def count_exchange(self) -> None:
        self._times[_EXCHANGES] += 1

    @property
    def listening_since(self) -> float:
        """When the runner's loop began to wait for the app's listeners; 0 if it does not."""
        return self._times[_LISTENING]

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self._times[_LISTENING] = self.clock()
        yield
        self._times[_LISTENING] = 0

    def occupy(self, slot: int, job_id: bytes, deadline: float) -> None:
        start = self._first_id + slot * _ID_SIZE
        self._memory[start : start + _ID_SIZE] = job_id.ljust(_ID_SIZE)[:_ID_SIZE]
        self._times[slot] = deadline

    def set_deadline(self, slot: int, deadline: float) -> None:
        self._times[slot] = deadline

    def vacate(self, slot: int) -> None:
        self._times[slot] = _FREE

    def deadlines(self) -> dict[str, float]:
        times, ids = self._times[:-3].tolist(), self._memory[self._first_id :]
        return {
            ids[slot * _ID_SIZE : (slot + 1) * _ID_SIZE].strip().decode(errors="replace"): deadline
            for slot, deadline in enumerate(times)
            if deadline != _FREE
        }
