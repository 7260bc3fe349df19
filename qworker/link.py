"""All that a worker and its runners share: messages over a socket, and a board in memory."""

import contextlib
import math
import mmap
import socket
import struct
import time
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from qworker.config import WorkOptions
from qworker.records import ScheduleSpec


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


class Leaving(Struct, tag=True):
    """The runner has decided to take no more jobs."""

    reason: str


Message = Setup | Hello | Broken | Go | Stop | WindDown | Pause | Cancel | Overdue | Idle | Leaving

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


# In place of a deadline: the job has ended, and waits to be settled.
ENDED = 0.0

_HEADER = struct.Struct("d")
_SLOT = struct.Struct("d24s")


class Board:
    """For each slot, the job that has started and is not yet settled, and its deadline.

    A runner writes it with no message to anyone, and its worker reads it, even once the
    runner is dead.
    """

    def __init__(self, slots: int, descriptor: int = -1) -> None:
        self._memory = mmap.mmap(descriptor, self.size(slots))

    @staticmethod
    def size(slots: int) -> int:
        return _HEADER.size + slots * _SLOT.size

    def clock(self) -> float:
        """Seconds, without those during which the runner was suspended."""
        return time.monotonic() - _HEADER.unpack_from(self._memory)[0]  # type: ignore[no-any-return]

    def discount(self, suspended: float) -> None:
        _HEADER.pack_into(self._memory, 0, _HEADER.unpack_from(self._memory)[0] + suspended)

    def occupy(self, slot: int, job_id: bytes, deadline: float = math.inf) -> None:
        # One copy: `pack_into` would zero the slot first, where the worker could see it.
        start = _HEADER.size + slot * _SLOT.size
        self._memory[start : start + _SLOT.size] = _SLOT.pack(deadline, job_id)

    def vacate(self, slot: int) -> None:
        self.occupy(slot, b"")

    def deadlines(self) -> dict[str, float]:
        return {
            job_id.rstrip(b"\0").decode(errors="replace"): deadline
            for deadline, job_id in _SLOT.iter_unpack(self._memory[_HEADER.size :])
            if job_id[0]
        }

    def close(self) -> None:
        self._memory.close()
