"""Gathers the requests that one event loop's tasks make at the same time, and sends them as one."""

import asyncio
import contextvars
import copy
import functools
from collections.abc import Callable, Coroutine
from typing import Any

from qworker.errors import StoreError
from qworker.store.operations.request import Request
from qworker.store.operations.sharing import Gathering

Send = Callable[[Gathering, float], Coroutine[Any, Any, None]]


class Gatherer:
    """A gathering is open until the loop's next turn, or until it is full."""

    def __init__(self) -> None:
        self._open: dict[type, Gathering] = {}
        self._senders: set[asyncio.Task[None]] = set()  # a loop's own references are weak

    def add(self, request: Request[Any], send: Send, patience: float) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        gathering = self._open.get(type(request))
        if not gathering or len(gathering.calls) >= request.most_joined:
            gathering = self._open[type(request)] = Gathering({})
            # Not a task yet, which may start eagerly. And not in this one caller's context.
            start = functools.partial(self._start, type(request), gathering, send, patience)
            loop.call_soon(start, context=contextvars.Context())
        future = loop.create_future()
        gathering.calls[future] = request
        return future

    def _start(self, kind: type, gathering: Gathering, send: Send, patience: float) -> None:
        if self._open.get(kind) is gathering:
            del self._open[kind]
        sender = asyncio.create_task(send(gathering, patience))
        self._senders.add(sender)
        sender.add_done_callback(functools.partial(self._finish, gathering))

    def _finish(self, gathering: Gathering, sender: asyncio.Task[None]) -> None:
        self._senders.remove(sender)
        error = (
            StoreError("the task that sent this request was cancelled, so it may or may not apply")
            if sender.cancelled()
            else sender.exception()
        )
        if error is None:
            return
        for future in gathering.calls:
            if not future.done():
                # A copy each, since an exception collects the traceback of whoever raises it.
                future.set_exception(copy.copy(error))
