"""The only code that knows Redis.

An operation is a generator, written once for sync and async callers. It yields requests and
is sent their replies. A request is a verb from `lua/verbs/` with its arguments, a `Wait` or
an `Invoke`.
"""

import functools
import os
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from qworker.errors import ConfigError
from qworker.store import embedded, url
from qworker.store.aio import AsyncDriver, Invoke
from qworker.store.client import Client, Wait
from qworker.store.connection import drive
from qworker.text import checked_name

__all__ = ["Invoke", "Operation", "Store", "Wait", "tidy_up"]

T = TypeVar("T")
Operation = Generator[Any, Any, T]


class Store:
    def __init__(self, name: str, url_: str | None = None, retry_after: float = 15) -> None:
        self.name = checked_name(name, "app")
        self.retry_after = retry_after
        self.given_url = url_
        if url_:
            url.parse(url_)
        self.patience = 3.0
        # Set by the test kit, to answer verbs without a server.
        self.stand_in: Callable[..., Any] | None = None
        self._async_driver = AsyncDriver()

    @property
    def url(self) -> str | None:
        """None for the embedded server."""
        return self.given_url or os.environ.get("QWORKER_URL", "").strip() or None

    @functools.cached_property
    def client(self) -> Client:
        if self.url:
            return Client(self.name, url.parse(self.url))
        advice = (
            f"the app {self.name!r} has no Redis URL, and its embedded server is not running. "
            "Set QWORKER_URL (or App(url=...)), or run `qworker server start`"
        )
        return Client(self.name, url.Endpoint([str(embedded.Server(self.name).socket)]), advice)

    def use_url(self, url_: str) -> None:
        self.given_url = url_
        self.client = Client(self.name, url.parse(url_))

    def call(self, *request: Any) -> Any:
        """Runs one verb."""
        if self.stand_in:
            return self.stand_in(*request)
        return self.client.call(request, self.patience)

    def run(self, operation: Operation[T]) -> T:
        try:
            request = next(operation)
            while True:
                try:
                    if type(request) is tuple:
                        reply = self.call(*request)
                    elif type(request) is Wait:
                        reply = drive(self.client.block(request))
                    else:
                        reply = _not_awaitable(request.function())
                except BaseException as error:
                    request = operation.throw(error)
                else:
                    request = operation.send(reply)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    async def arun(self, operation: Operation[T]) -> T:
        try:
            request = next(operation)
            while True:
                try:
                    if self.stand_in and type(request) is tuple:
                        reply = self.stand_in(*request)
                    else:
                        reply = await self._async_driver.perform(
                            self.client, request, self.patience
                        )
                except BaseException as error:
                    request = operation.throw(error)
                else:
                    request = operation.send(reply)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]


def tidy_up() -> Operation[None]:
    """Does what large workflows have left to do, so that it need not wait for a worker."""
    while (yield ("tidy", 0))[0]:
        pass


def _not_awaitable(result: Any) -> Any:
    if hasattr(result, "__await__"):
        result.close()
        raise ConfigError("the function is async; call the twin that starts with `a`, and await it")
    return result
