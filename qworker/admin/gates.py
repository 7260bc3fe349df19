"""Locks, limits and breakers as a person sees them."""

from msgspec import Struct

from qworker.coordination.owner import process_of
from qworker.store.format.gates import GateKind, GateState
from qworker.util.durations import human

_GATE_KINDS = {
    GateKind.LOCK: "lock",
    GateKind.RATE: "rate limit",
    GateKind.CACHE: "cache computation",
    GateKind.BREAKER: "breaker",
}


class Holder(Struct):
    """`owner` is a job's id, or the lease of the `process` that took the lock outside any job."""

    owner: str
    is_job: bool
    age: float
    token: int | None
    process: str = ""


class GateView(Struct):
    kind: str  # lock, rate limit, breaker, unique key or cache computation
    key: str
    holders: list[Holder]
    waiting: int
    opens_in: float | None
    more_may_wait: bool = False  # there were too many to count
    cost: int | None = None  # for the job that waits, if that is more than 1
    override: int | None = None  # the count that `qworker limit` has given it
    override_ends_in: float | None = None

    @property
    def override_text(self) -> str | None:
        if self.override is None:
            return None
        text = f"set to {self.override:,}" if self.override else "held"
        is_too_low = 0 < self.override < (self.cost or 0)
        text += " by `qworker limit`"
        if self.override_ends_in is not None:
            text += f" for another {human(self.override_ends_in)}"
        return f"{text}{', which is less than this job costs' * is_too_low}"

    @property
    def waiting_text(self) -> str:
        return f"{self.waiting:,}{' or more' if self.more_may_wait else ''}"


def gate_view(gate: GateState, now: float) -> GateView:
    holders = [
        Holder(
            each.owner,
            each.owner != each.lease,
            (now - each.since) / 1000,
            each.token,
            process_of(each.owner),
        )
        for each in sorted(gate.holders, key=lambda each: each.since)
    ]
    return GateView(
        _GATE_KINDS.get(gate.kind, "unique key"),
        gate.key,
        holders,
        gate.waiting,
        opens_in=gate.opens and (gate.opens - now) / 1000,
        more_may_wait=gate.is_partial,
        cost=gate.cost,
        override=gate.override,
        override_ends_in=gate.override_ends and (gate.override_ends - now) / 1000,
    )
