"""Lets an idle runner or worker sleep until Redis has news, another thread wakes it, or time is up.

It blocks on a connection of its own. That read outlasts the call which began it, so waking the
caller costs no round trip.
"""

import contextlib
import os
import select
import time
from collections.abc import Sequence
from typing import Any

from hiredis import ReplyError

from qworker.errors import QworkerError
from qworker.store.operations.request import Command, Delivery, Request, command
from qworker.store.transport.client import Client
from qworker.store.transport.connection import Connection


class Waiter:
    """It hears signals to `token`, and new work in `queues`, where None stands for every queue."""

    def __init__(self, client: Client, token: str, queues: Sequence[str | None] = ()) -> None:
        keys = client.scripts.named_keys
        self._client, self._keys = client, [keys.signal(token), *map(keys.wake, queues)]
        self._connection: Connection | None = None
        self._answer_due = 0.0
        self._replies: list[Any] = []
        self._replies_wanted = 0
        self._is_local = self._is_woken = False
        self._wake_in, self._wake_out = os.pipe()
        os.set_blocking(self._wake_out, False)
        self._poll = select.poll()
        self._poll.register(self._wake_in, select.POLLIN)

    @property
    def is_blocked(self) -> bool:
        """Whether a read is under way."""
        return len(self._replies) < self._replies_wanted

    def wake(self) -> None:
        """Safe in any thread, and in a signal handler."""
        if not self._is_woken:
            self._is_woken = True
            with contextlib.suppress(OSError):
                os.write(self._wake_out, b".")

    def sleep(self, timeout: float) -> None:
        """Like `listen`, but asks nothing of Redis."""
        self._wait(timeout, listens=False)

    def listen[T](self, timeout: float, then: Request[T] | None = None) -> T | None:
        """Redis may run `then` the moment that it has news, which saves a round trip.

        Returns its reply, or None: it may then have run or may yet, so send it again. It must be
        a request that needs no receipt.
        """
        has_sent_it = self._wait(timeout, listens=True, then=then)
        is_answered = has_sent_it and len(self._replies) == 2
        return then.read(self._replies[-1]) if then and is_answered else None

    def close(self) -> None:
        self._disconnect()
        self._is_woken = True
        os.close(self._wake_in)
        os.close(self._wake_out)

    def _wait(self, timeout: float, listens: bool, then: Request[Any] | None = None) -> bool:
        """Returns whether it began a read."""
        if self._connection and not self._client.leads_to_primary(self._connection):
            self._disconnect()
        begins = listens and not self.is_blocked
        try:
            if begins:
                self._block(then)
            self._poll_once(timeout)
        except OSError, ReplyError, QworkerError:
            # The caller's next request reports the trouble, and finds the new primary.
            self._disconnect()
            self._poll_once(min(timeout, 0.2))
        return begins

    def _block(self, then: Request[Any] | None) -> None:
        client = self._client
        if not self._connection:
            self._connection = client.connect()
            self._poll.register(self._connection, select.POLLIN)
            self._is_local = self._connection.is_local()
        commands: list[Command] = [command(b"BZPOPMIN", *self._keys, client.longest_block)]
        # Only on its own host does Redis learn at once that this process is dead. Elsewhere it
        # could claim a job for a machine that is gone, and so spend one of the job's tries.
        if then and self._is_local:
            commands += then.commands(Delivery(client.scripts))
        self._connection.send(commands)
        self._replies, self._replies_wanted = [], len(commands)
        self._answer_due = time.monotonic() + client.longest_block + self._connection.timeout

    def _poll_once(self, timeout: float) -> None:
        seconds = max(0, min(timeout, self._client.longest_block + 1))
        for descriptor, _ in self._poll.poll(seconds * 1000):
            if descriptor == self._wake_in:
                os.read(self._wake_in, 64)
                self._is_woken = False
            elif self._connection:
                # With no read under way, all that can arrive is the end of the connection.
                count = max(self._replies_wanted, len(self._replies) + 1)
                self._connection.receive_ready(self._replies, count)
        if self.is_blocked and time.monotonic() > self._answer_due:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._poll.unregister(self._connection)
            self._connection.close()
        self._connection, self._replies, self._replies_wanted = None, [], 0
