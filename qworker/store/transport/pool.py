"""What one process has of a client: its idle connections, and the bounds on how many it uses."""

import asyncio
import collections
import contextlib
import os
import threading
import weakref

from qworker.store.operations.waiting import Listener
from qworker.store.transport.connection import Connection
from qworker.store.transport.gatherer import Gatherer

# Connections in use at once for requests: by all threads together, and by each event loop.
_MOST_FOR_THREADS = 32
_MOST_FOR_A_LOOP = 16
# Connections in use at once for blocking waits. Callers beyond that look again and again.
_MOST_WAITS = 48
_MOST_IDLE = 64


class Turns:
    """A fixed number of turns at Redis. Each keeps the connection that it last used, if any.

    Callers get them in the order in which they asked. Unlike a semaphore or a queue of the
    standard library, it takes no lock while a turn is free.
    """

    def __init__(self, count: int) -> None:
        self._free: list[Connection | None] = [None] * count
        self._waiting: collections.deque[_Waiting] = collections.deque()
        self._lock = threading.Lock()

    def add_one(self) -> None:
        self._free.insert(0, None)

    def take(self) -> Connection | None:
        try:
            return self._free.pop()
        except IndexError:
            return self._wait_for_one()

    def give_back(self, connection: Connection | None) -> None:
        self._free.append(connection)
        if self._waiting:
            self._hand_over()

    def _wait_for_one(self) -> Connection | None:
        waiting = _Waiting()
        self._waiting.append(waiting)
        try:
            self._hand_over()
            waiting.is_served.wait()
        except BaseException:
            with self._lock:
                has_turn = waiting not in self._waiting
                if not has_turn:
                    self._waiting.remove(waiting)
            if has_turn:
                self.give_back(waiting.connection)
            raise
        return waiting.connection

    def _hand_over(self) -> None:
        served = []
        with self._lock, contextlib.suppress(IndexError):
            while self._waiting:
                self._waiting[0].connection = self._free.pop()
                served.append(self._waiting.popleft())
        # Outside the lock, which may be older than gevent's patches: `set` can switch greenlets.
        for waiting in served:
            waiting.is_served.set()


class _Waiting:
    def __init__(self) -> None:
        self.is_served = threading.Event()
        self.connection: Connection | None = None


class LoopShare:
    """What the tasks of one event loop share. It refers to the loop only while they use it."""

    def __init__(self, most_requests: int) -> None:
        self._most_requests = most_requests
        self.requests = 0  # that are under way, or wait for a turn
        self._turns: asyncio.Semaphore | None = None
        self.listener = Listener(asyncio.Event)
        self.gatherer = Gatherer()

    def enter(self) -> asyncio.Semaphore:
        self.requests += 1
        self._turns = self._turns or asyncio.Semaphore(self._most_requests)
        return self._turns

    def leave(self) -> None:
        self.requests -= 1
        if not self.requests:
            self._turns = None


class Pool:
    """`limit` lowers each bound. A forked child must make a pool of its own: see `pid`."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit if limit and limit > 0 else _MOST_IDLE
        self.pid = os.getpid()
        self.turns = Turns(min(self._limit, _MOST_FOR_THREADS))
        self.waits = threading.Semaphore(min(self._limit, _MOST_WAITS))
        self._idle: list[Connection] = []  # for event loops and for waits
        # Looked up at each use, since gevent may yet replace the class.
        self.listener = Listener(lambda: threading.Event())
        self._loops = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, LoopShare]()

    def take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def put_back(self, connection: Connection) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)

    def share_of_loop(self) -> LoopShare:
        loop, most = asyncio.get_running_loop(), min(self._limit, _MOST_FOR_A_LOOP)
        return self._loops.get(loop) or self._loops.setdefault(loop, LoopShare(most))
