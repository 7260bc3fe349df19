"""Requests, and the operations that are made of them.

A *verb* is one Lua script. A *request* is one call of a verb: its fields are the arguments, and
it turns Redis's answer into a typed reply. Run one with `store.call(request)`.

An *operation* is a generator that needs several requests, or has to wait. It is written once, and
run by `store.run` or `store.arun`. Inside one, write `reply = yield from request`.
"""

import asyncio
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any, ClassVar, Protocol

import hiredis
import msgspec
from msgspec import Struct

from qworker.store.format.keys import Keys
from qworker.store.scripts import Scripts

Argument = str | bytes | int | float
Command = bytes  # as it goes over the wire

ALL_REPLIES = slice(None)

pack = msgspec.msgpack.Encoder().encode


_pack_command: Callable[[Any], Command] = hiredis.pack_command


def command(*words: Argument) -> Command:
    return _pack_command(words)


def set_command(key: str, value: bytes, *options: Argument) -> Command:
    """For a large value, which `command` would copy several times."""
    start, _, end = _pack_command((b"SET", key, b"", *options)).partition(b"\r\n$0\r\n")
    return b"%b\r\n$%d\r\n%b%b" % (start, len(value), value, end)


class Receipts(Protocol):
    def new_receipt(self, keys: Keys) -> tuple[bytes, int]: ...


class Delivery(Struct, gc=False):
    """The sending of one request, through all its tries."""

    scripts: Scripts
    began: float = 0
    patience: float = 0
    connection: Receipts | None = None  # of the present try
    # Lets a script recognise a repeat: the first connection's key, and the request's number there.
    receipt: tuple[Argument, ...] = ()
    reply_at: int | slice = 0  # which of its commands' replies the request reads
    dispensable: int = 0  # how many of its first commands a full Redis may refuse
    failures: int = 0
    last_error: str = ""
    was_redirected: bool = False
    is_in_doubt: bool = False  # it changes something, and a try of it got no answer
    sends_source: bool = False  # Redis has said that it lacks the script
    substitute: Request[Any] | None = None  # what its later tries send

    def script(self, verb: str, arguments: Sequence[Argument]) -> Command:
        script = self.scripts[verb]
        if script.once and not self.receipt:
            assert self.connection
            self.receipt = self.connection.new_receipt(self.scripts.named_keys)
        start = script.by_source if self.sends_source else script.by_digest
        return _pack_command((*start, *arguments, *self.receipt))


class Request[T](Struct):
    verb: ClassVar[str] = ""
    # How many of its kind may share one round trip, when tasks of one event loop make them at once.
    most_joined: ClassVar[int] = 0

    def __iter__(self) -> Operation[T]:
        return (yield self)  # type: ignore[no-any-return]

    def arguments(self) -> Sequence[Argument]:
        return msgspec.structs.astuple(self)

    def read(self, reply: Any) -> T:
        return reply  # type: ignore[no-any-return]

    def meanwhile(self) -> None:
        """A blocking caller runs this while Redis works on the request."""

    def commands(self, delivery: Delivery) -> list[Command]:
        """Overridden by a request that is more than one call of its verb."""
        return [delivery.script(self.verb, self.arguments())]

    def join(self, requests: list[Any]) -> Request[list[Any]]:
        """One request for several of this kind. Its reply has each one's, or its ReplyError.

        This way suits a request of one command that takes no receipt.
        """
        return _Together(requests)


class Order(Request[None]):
    """A request with nothing to tell."""

    def read(self, reply: Any) -> None:
        return None


class Question(Request[bool]):
    """A request whose reply is yes or no."""

    def read(self, reply: Any) -> bool:
        return bool(reply)


class _Together(Request[list[Any]]):
    requests: list[Request[Any]]

    def commands(self, delivery: Delivery) -> list[Command]:
        delivery.reply_at = ALL_REPLIES
        return [each for request in self.requests for each in request.commands(delivery)]

    def read(self, reply: Any) -> list[Any]:
        return [request.read(each) for request, each in zip(self.requests, reply, strict=True)]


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
    """Calls the application's function. On an event loop it is called `through` another, if that
    is given, and the result is awaited."""

    function: Callable[[], Any]
    through: Callable[[Callable[[], Any]], Any] | None = None


Step = Request[Any] | Wait | Sleep | FindListener | Invoke
type Operation[T] = Generator[Step, Any, T]


def by_field(flat: list[bytes]) -> dict[str, bytes]:
    """A hash, as a script returns it."""
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}
