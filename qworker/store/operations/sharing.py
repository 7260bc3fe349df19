"""Lets the tasks of one event loop share a round trip, each with a reply of its own."""

import asyncio
from typing import Any

from hiredis import ReplyError

from qworker.store.operations.request import ALL_REPLIES, Command, Delivery, Request


class Gathering(Request[list[tuple[asyncio.Future[Any], ReplyError]]]):
    """Requests of one kind, each with the future that its caller awaits. It gives those their
    replies. Its own reply is the futures of those that Redis refused singly, with the errors."""

    calls: dict[asyncio.Future[Any], Request[Any]]
    joined: Request[list[Any]] | None = None

    def commands(self, delivery: Delivery) -> list[Command]:
        # At every try, so that a caller who has given up has nothing sent later in its name.
        self.calls = {
            future: request for future, request in self.calls.items() if not future.done()
        }
        if not self.calls:
            self.joined, delivery.reply_at = None, ALL_REPLIES
            return []
        requests = list(self.calls.values())
        self.joined = requests[0].join(requests)
        return self.joined.commands(delivery)

    def read(self, reply: Any) -> list[tuple[asyncio.Future[Any], ReplyError]]:
        refused = []
        for future, each in zip(
            self.calls, self.joined.read(reply) if self.joined else (), strict=True
        ):
            if type(each) is ReplyError:
                refused.append((future, each))
            elif not future.done():
                future.set_result(each)
        return refused
