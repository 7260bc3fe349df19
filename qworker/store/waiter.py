"""Sleeps until Redis signals a key, another thread calls `wake`, or the time is up."""

import contextlib
import os
import select
import time
from typing import Any

from hiredis import ReplyError

from qworker.errors import QworkerError
from qworker.store import Store
from qworker.store.connection import INCOMPLETE, Connection

# Also how long a wake-up that died with its runner can hold up a job.
_LONGEST_BLOCK = 5
# A primary that Sentinel has replaced keeps its sockets open, and signals nothing.
_BLOCK_UNDER_SENTINEL = 1


class Waiter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._connection: Connection | None = None
        self._answer_due = 0.0
        self._replies_due = 0
        self._is_local = self._is_woken = False
        self._wake_in, self._wake_out = os.pipe()
        os.set_blocking(self._wake_out, False)
        self._poll = select.poll()
        self._poll.register(self._wake_in, select.POLLIN)

    @property
    def is_blocked(self) -> bool:
        """Whether a read of the keys is under way. It outlasts the call that began it."""
        return bool(self._replies_due)

    def wake(self) -> None:
        """Safe in any thread, and in a signal handler."""
        if not self._is_woken:
            self._is_woken = True
            with contextlib.suppress(OSError):
                os.write(self._wake_out, b".")

    def wait(self, keys: list[bytes] | None, timeout: float, then: list[Any] | None = None) -> Any:
        """Redis may run the verb `then` as the keys are signalled, which saves a round trip.

        Returns its reply, or None: it may then have run or may yet, so send it again.
        """
        if self._connection and not self._store.client.leads_to_primary(self._connection):
            self._disconnect()
        try:
            is_asked = bool(keys) and not self._replies_due and self._block_on(keys or [], then)
            reply = self._sleep(timeout)
        except (OSError, ReplyError, QworkerError):
            # The caller's next request reports the trouble, and finds the new primary.
            self._disconnect()
            return self._sleep(min(timeout, 0.2))
        return reply if is_asked else None

    def close(self) -> None:
        self._disconnect()
        self._is_woken = True
        os.close(self._wake_in)
        os.close(self._wake_out)

    def _block_on(self, keys: list[bytes], then: list[Any] | None) -> bool:
        client = self._store.client
        if not self._connection:
            self._connection = client.connect()
            self._poll.register(self._connection, select.POLLIN)
            self._is_local = self._connection.is_local()
        span = _BLOCK_UNDER_SENTINEL if client.endpoint.sentinel_service else _LONGEST_BLOCK
        commands = [(b"BZPOPMIN", *keys, span)]
        # Only on its own host does Redis learn at once that this process is dead. Elsewhere it
        # could claim a job for a machine that is gone, and so spend one of the job's tries.
        if then and self._is_local:
            commands.append(client.command(then))
        self._connection.tell(*commands)
        self._replies_due = len(commands)
        self._answer_due = time.monotonic() + span + self._connection.timeout
        return len(commands) > 1

    def _sleep(self, timeout: float) -> Any:
        """Returns the last reply, if it came."""
        reply = None
        for descriptor, _ in self._poll.poll(max(0, min(timeout, _LONGEST_BLOCK + 1)) * 1000):
            if descriptor == self._wake_in:
                os.read(self._wake_in, 64)
                self._is_woken = False
            elif self._connection:
                reply = self._read_replies(self._connection)
        if self._replies_due and time.monotonic() > self._answer_due:
            self._disconnect()
        return reply

    def _read_replies(self, connection: Connection) -> Any:
        reply = connection.receive()
        while reply is not INCOMPLETE:
            self._replies_due -= 1
            if type(reply) is ReplyError:
                raise reply
            if self._replies_due <= 0:
                return reply
            reply = connection.next_received()
        return None

    def _disconnect(self) -> None:
        if self._connection:
            self._poll.unregister(self._connection)
            self._connection.close()
        self._connection, self._replies_due = None, 0
