"""Waits for conversations on an event loop."""

import math
import select
import time
import weakref
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from qworker.errors import StoreUnavailable
from qworker.store.client import Client, Wait
from qworker.store.connection import Connection, Conversation, NoAnswer

if TYPE_CHECKING:
    import asyncio

# Connections that one event loop may use at once, for requests and for blocking waits.
_MOST_REQUESTS = 16
_MOST_WAITS = 48


class Invoke(NamedTuple):
    """A request to call the application's function, and on an event loop to await it."""

    function: Callable[[], Any]


class AsyncDriver:
    """Holds nothing of a loop between requests, so any number of loops can share a client."""

    def __init__(self) -> None:
        self._limits: weakref.WeakKeyDictionary[Any, _Limits] = weakref.WeakKeyDictionary()

    async def perform(self, client: Client, request: Any, patience: float) -> Any:
        # Imported here: a program without coroutines does not pay for asyncio.
        import asyncio

        if type(request) is Invoke:
            result = request.function()
            return await result if isinstance(result, Awaitable) else result
        loop = asyncio.get_running_loop()
        limits = self._limits.get(loop) or self._limits.setdefault(loop, _Limits())
        if type(request) is Wait:
            if limits.waits >= _MOST_WAITS:
                return await asyncio.sleep(min(request.seconds, 0.1))
            limits.waits += 1
            try:
                return await _drive_on(loop, client.block(request))
            finally:
                limits.waits -= 1
        began = time.monotonic()
        limits.requests += 1
        # A semaphore refers to its loop, so it lives only while it is needed.
        turns = limits.turns = limits.turns or asyncio.Semaphore(_MOST_REQUESTS)
        try:
            async with turns:
                left = patience - (time.monotonic() - began)
                # Or each call in a long line would wait out a silent Redis in its turn.
                if left <= 0 and limits.failed_at > began:
                    raise StoreUnavailable(limits.failure)
                try:
                    return await _drive_on(loop, client.talk(request, left))
                except StoreUnavailable as error:
                    if type(error) is StoreUnavailable:
                        limits.failure, limits.failed_at = str(error), time.monotonic()
                    raise
        finally:
            limits.requests -= 1
            if not limits.requests:
                limits.turns = None


class _Limits:
    waits = 0
    requests = 0
    failure = ""
    failed_at = -math.inf
    turns: "asyncio.Semaphore | None" = None


async def _drive_on(loop: "asyncio.AbstractEventLoop", conversation: Conversation) -> Any:
    import asyncio

    try:
        step = next(conversation)
        while True:
            try:
                result = None
                if type(step) is tuple:
                    await _until_ready(loop, *step)
                elif callable(step):
                    result = await loop.run_in_executor(None, step)
                else:
                    await asyncio.sleep(step)  # type: ignore[arg-type]
            except BaseException as error:
                step = conversation.throw(error)
            else:
                step = conversation.send(result)
    except StopIteration as done:
        return done.value


async def _until_ready(
    loop: "asyncio.AbstractEventLoop", connection: Connection, event: int, timeout: float
) -> None:
    ready, descriptor = loop.create_future(), connection.fileno()

    def settle(is_ready: bool) -> None:
        if not ready.done():
            ready.set_result(is_ready)

    reading = event == select.POLLIN
    (loop.add_reader if reading else loop.add_writer)(descriptor, settle, True)
    timer = loop.call_later(timeout, settle, False)
    try:
        if not await ready:
            raise NoAnswer(timeout)
    finally:
        timer.cancel()
        (loop.remove_reader if reading else loop.remove_writer)(descriptor)
