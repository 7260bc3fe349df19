"""What one process has of a client: its idle connections, and the bounds on how many it uses."""

import asyncio
import collections
import contextlib
import os
import threading
import weakref
from typing import Any

from qworker.store.operations.request import Request
from qworker.store.operations.waiting import Listener
from qworker.store.transport.connection import Connection
from qworker.store.transport.url import Address

# Connections in use at once for requests: by all threads together, and by each event loop.
_MOST_FOR_THREADS = 32
_MOST_FOR_A_LOOP = 16
# Connections in use at once for blocking waits. Callers beyond that look again and again.
_MOST_WAITS = 48
_MOST_IDLE = 64


class Turns:
    """A fair semaphore. Unlike threading's, it takes no lock while there is a turn free."""

    def __init__(self, count: int) -> None:
        self._free = [None] * count
        self._waiting: collections.deque[threading.Event] = collections.deque()
        self._lock = threading.Lock()

    def try_take(self) -> bool:
        try:
            self._free.pop()
        except IndexError:
            return False
        return True

    def wait_for_one(self) -> None:
        granted = threading.Event()
        self._waiting.append(granted)
        try:
            self._hand_over()
            granted.wait()
        except BaseException:
            with self._lock, contextlib.suppress(ValueError):
                self._waiting.remove(granted)
            if granted.is_set():
                self.give_back()
            raise

    def give_back(self) -> None:
        self._free.append(None)
        if self._waiting:
            self._hand_over()

    def _hand_over(self) -> None:
        with self._lock:
            while self._waiting and self.try_take():
                self._waiting.popleft().set()


class LoopShare:
    """What the tasks of one event loop share. It refers to the loop only while they use it."""

    def __init__(self, most_requests: int) -> None:
        self._most_requests = most_requests
        self._requests = 0
        self._turns: asyncio.Semaphore | None = None
        self.listener = Listener(asyncio.Event)
        # Shareable requests that wait for a turn together, and the task that will send them.
        self.gathering: tuple[list[Request[Any]], asyncio.Task[list[Any]]] | None = None

    @property
    def is_crowded(self) -> bool:
        return self._requests >= self._most_requests

    def enter(self) -> asyncio.Semaphore:
        self._requests += 1
        self._turns = self._turns or asyncio.Semaphore(self._most_requests)
        return self._turns

    def leave(self) -> None:
        self._requests -= 1
        if not self._requests:
            self._turns = None


class Pool:
    """`limit` lowers each bound. A forked child must make a pool of its own: see `pid`."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit if limit and limit > 0 else _MOST_IDLE
        self.pid = os.getpid()
        self.idle: list[Connection] = []
        self.turns = Turns(min(self._limit, _MOST_FOR_THREADS))
        self.waits = Turns(min(self._limit, _MOST_WAITS))
        self.listener = Listener(threading.Event)
        self._loops = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, LoopShare]()

    def take(self, primary: Address | None) -> Connection | None:
        """An idle connection to the primary. Those to any other server are dropped."""
        try:
            while (connection := self.idle.pop()).address != primary:
                connection.close()
        except IndexError:
            return None
        return connection

    def put_back(self, connection: Connection) -> None:
        if len(self.idle) < _MOST_IDLE:
            self.idle.append(connection)

    def share_of_loop(self) -> LoopShare:
        loop, most = asyncio.get_running_loop(), min(self._limit, _MOST_FOR_A_LOOP)
        return self._loops.get(loop) or self._loops.setdefault(loop, LoopShare(most))
