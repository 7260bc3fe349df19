"""A full Redis refuses a script before that can look at its receipt. So when it refuses a request
that was sent again, an earlier try may have got through. A replay finds out."""

from typing import Any

from qworker.store.operations.request import Command, Delivery, Request


class Replay(Request[Any]):
    """Send it with the refused request's Delivery, and have that request read the reply."""

    verb = "replay"

    def commands(self, delivery: Delivery) -> list[Command]:
        delivery.reply_at = 0
        return [delivery.script(self.verb, ())]
