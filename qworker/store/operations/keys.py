"""Finds the keys that are in use, and describes them. A key goes by the name of its gate."""

import itertools
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from qworker.store.format.gates import GateKind, GateState
from qworker.store.operations.request import Argument, Operation, Request
from qworker.store.operations.scanning import START, Read, scan_hash, scan_sorted_set

_NAMES_PER_REQUEST = 200
_QUEUES_PER_REQUEST = 10


class _Describe(Request[tuple[int, list[GateState]]]):
    """The reply also says how many of the names it got through."""

    verb = "keys"
    names: Sequence[str]

    def arguments(self) -> Sequence[Argument]:
        return self.names

    def read(self, reply: Any) -> tuple[int, list[GateState]]:
        count, gates = reply
        return count, [msgspec.msgpack.decode(packed, type=GateState) for packed in gates]


class _DescribeHeld(_Describe):
    verb = "gates"


def describe_keys(names: Sequence[str]) -> Operation[list[GateState]]:
    """Leaves out those that are not in use."""
    return _described(_Describe, names)


def describe_held_gates(owners: Sequence[str]) -> Operation[list[GateState]]:
    """Those of these leases and running jobs."""
    return _described(_DescribeHeld, owners)


def _described(request: type[_Describe], names: Sequence[str]) -> Operation[list[GateState]]:
    gates: dict[str, GateState] = {}
    done = 0
    while done < len(names):
        count, share = yield from request(names[done : done + _NAMES_PER_REQUEST])
        gates |= {gate.name: gate for gate in share}
        done += count
    return list(gates.values())


class _BusyGates(Request[list[bytes]]):
    verb = "busy_gates"
    queues: Sequence[str]

    def arguments(self) -> Sequence[Argument]:
        return self.queues


def find_busy_gates(queues: Sequence[str]) -> Operation[list[str]]:
    """Those at which jobs of these queues wait for a time to come, or for an override to end."""
    names: list[bytes] = []
    for some in itertools.batched(queues, _QUEUES_PER_REQUEST, strict=False):
        names += yield from _BusyGates(some)
    return [name.decode() for name in dict.fromkeys(names)]


class Names(Struct):
    names: list[str]
    cursor: bytes | None  # where to go on from; None at the end


def scan_names(kind: GateKind, cursor: bytes = START) -> Operation[Names]:
    """Some names of rate limits, breakers, ordered keys or unique keys. Some may be out of use."""
    stage, at = (int(cursor[:1]), cursor[1:]) if cursor != START else (0, START)
    if kind is GateKind.ORDERED:
        # First those that a failure holds, then the longest.
        index, first, stages = ("ordered_holds", "ordered_keys")[stage], int(at), 2
        keys = yield from Read(b"ZRANGE", index, (first, first + _NAMES_PER_REQUEST - 1, b"REV"))
        rest = b"%d" % (first + len(keys)) if len(keys) == _NAMES_PER_REQUEST else None
    elif kind is GateKind.KEY and not stage:
        (keys, rest), stages = (yield from scan_hash("unique", at)), 2
    else:
        # The others all end at a set time, and so are in the index of that.
        prefix = {GateKind.KEY: "kept", GateKind.RATE: "window:rate"}.get(kind, kind)
        expiring, rest = yield from scan_sorted_set("expiry", at, f"qworker:{{*}}:{prefix}:*")
        start = f"}}:{prefix}:".encode()
        parts = (key[key.index(b"}") :] for key in expiring)
        keys, stages = [part.removeprefix(start) for part in parts if part.startswith(start)], 0
    names = [f"{kind}:{key.decode()}" for key in keys]
    if rest:
        return Names(names, b"%d%b" % (stage, rest))
    return Names(names, b"%d%b" % (stage + 1, START) if stage + 1 < stages else None)
