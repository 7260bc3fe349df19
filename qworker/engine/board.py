"""The board: shared memory in which a runner shows its worker what it runs, with no message."""

import contextlib
import mmap
import struct
import time
from collections.abc import Iterator

# In place of a deadline: the slot is free; its job has ended, and waits to be settled.
_FREE = 0.0
ENDED = -1.0

_ID_SIZE = 24
_write_id = struct.Struct(f"{_ID_SIZE}s").pack_into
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

    def show_exchanges(self, count: int) -> None:
        self._times[_EXCHANGES] = count

    @property
    def listening_since(self) -> float:
        """When the runner's loop began to wait for the app's listeners; 0 if it does not."""
        return self._times[_LISTENING]

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self._times[_LISTENING] = self.clock()
        yield
        self._times[_LISTENING] = 0

    def occupy(self, slot: int, job_id: str, deadline: float) -> None:
        _write_id(self._memory, self._first_id + slot * _ID_SIZE, job_id.encode())
        self._times[slot] = deadline

    def set_deadline(self, slot: int, deadline: float) -> None:
        self._times[slot] = deadline

    def vacate(self, slot: int) -> None:
        self._times[slot] = _FREE

    def deadlines(self) -> dict[str, float]:
        times, ids = self._times[:-3].tolist(), self._memory[self._first_id :]
        return {
            ids[slot * _ID_SIZE : (slot + 1) * _ID_SIZE]
            .strip(b"\0")
            .decode(errors="replace"): deadline
            for slot, deadline in enumerate(times)
            if deadline != _FREE
        }
