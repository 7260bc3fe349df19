"""Requests, and the operations that are made of them.

A *verb* is one Lua script. A *request* is one call of a verb: its fields are the arguments, and
it turns Redis's answer into a typed reply. Run one with `store.call(request)`.

An *operation* is a generator that needs several requests, or has to wait. It is written once, and
run by `store.run` or `store.arun`. Inside one, write `reply = yield from request`.
"""

import asyncio
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct

from qworker.store.scripts import Scripts

T = TypeVar("T")

Argument = str | bytes | int | float
Command = tuple[Argument, ...]

pack = msgspec.msgpack.Encoder().encode


class Delivery(Struct, gc=False):
    """The sending of one request, through all its tries."""

    scripts: Scripts
    began: float = 0
    patience: float = 0
    # Lets a script recognise a repeat: the first connection's id, and the request's number there.
    receipt: tuple[Argument, ...] = ()
    failures: int = 0
    was_redirected: bool = False
    sends_source: bool = False  # Redis has said that it lacks the script

    def script(self, verb: str, arguments: Sequence[Argument]) -> Command:
        source, sha, once = self.scripts[verb]
        slot, receipt = self.scripts.named_keys.slot, self.receipt if once else ()
        if self.sends_source:
            return (b"EVAL", source, b"1", slot, *arguments, *receipt)
        return (b"EVALSHA", sha, b"1", slot, *arguments, *receipt)


class Request(Struct, Generic[T]):
    verb: ClassVar[str] = ""
    # Whether it may share a round trip with others. Only for one command that takes no receipt.
    is_shareable: ClassVar[bool] = False

    def __iter__(self) -> "Operation[T]":
        return (yield self)  # type: ignore[no-any-return]

    def arguments(self) -> Sequence[Argument]:
        return msgspec.structs.astuple(self)

    def read(self, reply: Any) -> T:
        return reply  # type: ignore[no-any-return]

    # The next two are for a request that is more than one call of its verb.

    def commands(self, delivery: Delivery) -> list[Command]:
        return [delivery.script(self.verb, self.arguments())]

    def read_all(self, replies: list[Any]) -> T:
        return self.read(replies[-1])


class Order(Request[None]):
    """A request with nothing to tell."""

    def read(self, reply: Any) -> None:
        return None


class Question(Request[bool]):
    """A request whose reply is yes or no."""

    def read(self, reply: Any) -> bool:
        return bool(reply)


class Together(Request[list[Any]]):
    """Shareable requests, in one round trip."""

    requests: list[Request[Any]]

    def commands(self, delivery: Delivery) -> list[Command]:
        return [command for request in self.requests for command in request.commands(delivery)]

    def read_all(self, replies: list[Any]) -> list[Any]:
        return [request.read(reply) for request, reply in zip(self.requests, replies, strict=True)]


# The other steps that an operation may yield.


class Wait(Struct):
    """Blocks until a script signals `token`. It may end early.

    The reply is the signal's subject, or None without a signal. An empty subject says only that
    something may have happened.
    """

    token: str
    seconds: float
    is_shared: bool = False  # many callers depend on it, so it never has to do without a connection


class Sleep(Struct):
    """Waits for `alarm` to be set, without Redis."""

    alarm: threading.Event | asyncio.Event
    seconds: float


class FindListener(Struct):
    """The reply is the Listener of the caller's event loop, or outside one, of its process."""


class Invoke(Struct):
    """Calls the application's function, and on an event loop awaits it."""

    function: Callable[[], Any]


Step = Request[Any] | Wait | Sleep | FindListener | Invoke
Operation = Generator[Step, Any, T]


def by_field(flat: list[bytes]) -> dict[str, bytes]:
    """A hash, as a script returns it."""
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}
