"""Schedules. A tick is a moment at which one is due; Redis lets each tick fire only once."""

from collections.abc import Sequence

from msgspec import Struct

from qworker.store.format.records import Envelope
from qworker.store.operations.payloads import commands_with_payloads
from qworker.store.operations.request import Argument, Command, Delivery, Request


class Schedule(Struct, frozen=True):
    """As a runner hands it to its worker. `job` gets a new id at every tick."""

    name: str
    job: Envelope
    cron: str | None
    every: int | None
    timezone: str


class Tick(Request[int]):
    """Queues `job` unless someone has fired `tick`. With no job, only notes the schedule.

    The reply is the schedule's last tick, or for a new one, now.
    """

    verb = "tick"
    schedule: str
    slack: int  # if its last tick is further ahead than this, the clock has been put back
    tick: int = 0
    job: Envelope | None = None

    def arguments(self) -> Sequence[Argument]:
        job = (self.job.id, self.job.body()) if self.job else ()
        return self.schedule, self.slack, self.tick, *job

    def commands(self, delivery: Delivery) -> list[Command]:
        return commands_with_payloads(self, [self.job] if self.job else [], delivery)


class ReadLastTicks(Request[list[int]]):
    """When each schedule last fired, or 0."""

    verb = "schedules"
    schedules: Sequence[str]

    def arguments(self) -> Sequence[Argument]:
        return self.schedules
