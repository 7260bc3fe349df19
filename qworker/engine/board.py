"""The board: shared memory in which a runner shows its worker what it holds, with no message.

The worker reads it to enforce deadlines, and when the runner has died, to learn what had happened
to each job: it was only claimed, it had begun, or it had ended, and then how.
"""

import contextlib
import math
import mmap
import os
import resource
import struct
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from qworker.store.operations.exchange import Settlement, pack_settlement, unpack_settlement
from qworker.util.ids import new_id

# A lingering job has ended, but what it has left running is still held to its deadline.
_FREE, _CLAIMED, _BEGUN, _LINGERING, _ENDED = range(5)
_EXCHANGES, _LISTENING, _SUSPENDED = range(3)

# A slot's job, and the number of the exchange that claimed it.
_LABEL = struct.Struct("24sQ")

# For all that a settlement holds besides a result, such as a traceback.
_ROOM_FOR_THE_REST = 256 * 1024
_LARGEST_AREA = 2**36
# Pages that large settlements have used are given back, if all slots together could keep more.
_MOST_KEPT = 16 * 2**20


def new_shared_memory() -> int:
    """A descriptor that needs no file system, which may be full or read-only."""
    if sys.platform == "linux":
        return os.memfd_create("qworker-board")
    # `multiprocessing.shared_memory` would start a process to watch over the name.
    import _posixshmem  # type: ignore[import-not-found]

    name = f"/qw{new_id()}"
    descriptor: int = _posixshmem.shm_open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    _posixshmem.shm_unlink(name)
    return descriptor


class Reading(NamedTuple):
    """The board at one moment. Each part goes by the job's id."""

    claimed: dict[str, int]  # the number of the exchange that claimed it
    begun: dict[str, float]  # its deadline
    ended: dict[str, int]  # as for `claimed`

    @property
    def jobs(self) -> int:
        return len(self.claimed) + len(self.begun) + len(self.ended)


class Board:
    """A runner writes it and its worker reads it. Without a descriptor, it is private.

    Settlements have a second area, with room for the largest in each slot. Only the runner knows
    how large that is, and only the pages that are written take memory.
    """

    def __init__(self, slots: int, descriptor: int = -1) -> None:
        self._slots = slots
        memory = memoryview(mmap.mmap(descriptor, self.size(slots)))
        numbers = memory[: 8 * (3 + 2 * slots)].cast("d")
        self._figures, self._deadlines = numbers[:3], numbers[3 : 3 + slots]
        self._sizes = numbers[3 + slots :].cast("B").cast("Q")
        self._states, self._labels = memory[-slots:], memory[numbers.nbytes : -slots]
        self._area, self._room = mmap.mmap(-1, 1), 0

    @staticmethod
    def size(slots: int) -> int:
        return 8 * 3 + slots * (8 + 8 + _LABEL.size + 1)

    def clock(self) -> float:
        """Seconds, without those in which the runner was suspended or Redis was away."""
        return time.monotonic() - self._figures[_SUSPENDED]

    # The runner's side. A slot's state is written last, so the rest is whole by then.

    def make_room(self, descriptor: int, largest_result: int) -> None:
        # `ulimit -f` applies to shared memory too.
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        total = _LARGEST_AREA if limit == resource.RLIM_INFINITY else min(limit, _LARGEST_AREA)
        room = min(largest_result + _ROOM_FOR_THE_REST, total // self._slots)
        os.ftruncate(descriptor, room // mmap.PAGESIZE * mmap.PAGESIZE * self._slots)
        self.open_area(descriptor)

    def show_exchanges(self, count: int) -> None:
        self._figures[_EXCHANGES] = count

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        self._figures[_LISTENING] = self.clock()
        yield
        self._figures[_LISTENING] = 0

    def claim(self, slot: int, job_id: str, exchange: int) -> None:
        _LABEL.pack_into(self._labels, slot * _LABEL.size, job_id.encode(), exchange)
        self._states[slot] = _CLAIMED

    def begin(self, slot: int, timeout: float) -> float:
        """Returns the deadline."""
        deadline = self._deadlines[slot] = self.clock() + timeout if timeout else math.inf
        self._states[slot] = _BEGUN
        return deadline

    def set_deadline(self, slot: int, deadline: float) -> None:
        self._deadlines[slot] = deadline

    def end(self, slot: int, settlement: Settlement, is_lingering: bool = False) -> int:
        """Returns how many bytes the settlement takes."""
        data, start = pack_settlement(settlement), slot * self._room
        size = len(data)
        if size <= self._room:
            self._area[start : start + size] = data
        self._sizes[slot] = size
        self._states[slot] = _LINGERING if is_lingering else _ENDED
        return size

    def vacate(self, slot: int) -> None:
        self._states[slot] = _FREE
        if self._sizes[slot] * self._slots > _MOST_KEPT and sys.platform == "linux":
            self._area.madvise(mmap.MADV_REMOVE, slot * self._room, self._room)

    # The worker's side.

    def open_area(self, descriptor: int) -> None:
        if size := os.fstat(descriptor).st_size:
            self._area, self._room = mmap.mmap(descriptor, size), size // self._slots

    def discount(self, suspended: float) -> None:
        self._figures[_SUSPENDED] += suspended

    @property
    def exchanges(self) -> int:
        """How many of the runner's exchanges Redis has answered."""
        return int(self._figures[_EXCHANGES])

    @property
    def listening_since(self) -> float:
        """When the runner's loop began to wait for the app's listeners; 0 if it does not."""
        return self._figures[_LISTENING]

    def read(self) -> Reading:
        reading = Reading({}, {}, {})
        for slot, state in enumerate(self._states.tobytes()):
            if state != _FREE:
                label, exchange = _LABEL.unpack_from(self._labels, slot * _LABEL.size)
                job_id = label.strip(b"\0").decode(errors="replace")
                if state in (_BEGUN, _LINGERING):
                    reading.begun[job_id] = self._deadlines[slot]
                else:
                    (reading.claimed if state == _CLAIMED else reading.ended)[job_id] = exchange
        return reading

    def settlements(self) -> list[Settlement]:
        """Of a dead runner's ended jobs, as far as they are whole. Call `open_area` first."""
        found: list[Settlement] = []
        for slot, size in enumerate(self._sizes.tolist()):
            start = slot * self._room
            if self._states[slot] in (_LINGERING, _ENDED) and size <= self._room:
                # C code that crashes may first have written anywhere.
                with contextlib.suppress(ValueError):
                    found.append(unpack_settlement(self._area[start : start + size]))
        return found
