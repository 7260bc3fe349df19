"""Writing and reading workflows, which are chains and batches."""

import enum
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from qworker.store.format.flows import (
    AddMember,
    FlowPart,
    FlowStatus,
    FlowStop,
    OpenFlow,
    StoredFlow,
)
from qworker.store.format.records import Envelope
from qworker.store.format.states import Summary
from qworker.store.operations.leases import Enrolment
from qworker.store.operations.payloads import commands_with_payloads
from qworker.store.operations.request import Argument, Command, Delivery, Order, Request, pack


class WriteVerdict(enum.Enum):
    OK = b"ok"
    ENDED = b"ended"  # the workflow takes no more members
    LOST = b"lost"  # the producer's lease is gone


class Written(Struct):
    verdict: WriteVerdict
    is_duplicate: bool = False  # it is a chain whose first link was a duplicate
    is_untidy: bool = False  # work is left for `tidy_up`


class WriteFlow(Request[Written]):
    """A workflow's only part needs no `enrolment`."""

    verb = "flow_write"
    part: FlowPart
    enrolment: Enrolment | None = None

    def arguments(self) -> list[Argument]:
        return [*(self.enrolment or ("", "", "")), *arguments_of(self.part)]

    def commands(self, delivery: Delivery) -> list[Command]:
        return commands_with_payloads(self, self.part.envelopes(), delivery)

    def read(self, reply: Any) -> Written:
        verdict, original, is_untidy = reply
        return Written(WriteVerdict(verdict), bool(original), bool(is_untidy))


def arguments_of(part: FlowPart) -> list[Argument]:
    arguments: list[Argument] = [part.root, int(part.exists)]
    for step in part.steps:
        if isinstance(step, AddMember):
            member = step.member
            arguments += "add", step.flow, member if isinstance(member, str) else _entry(member)
        elif isinstance(step, OpenFlow):
            arguments += "open", step.flow, _fields(step)
        else:
            arguments += "seal", step.flow, ""
    return arguments


def _entry(envelope: Envelope) -> bytes:
    return b"%b %b" % (envelope.id.encode(), envelope.body())


def _fields(step: OpenFlow) -> bytes:
    fields = {"kind": step.kind, "name": step.name}
    fields |= {name: _entry(callback).decode() for name, callback in step.callbacks.items()}
    if step.parent:
        fields["parent"] = step.parent
    if step.allows_failures:
        fields["tolerant"] = "1"
    if step.collects:
        fields["collects"] = "1"
    if adoption := step.adoption:
        fields["parent_job"], fields["field"] = adoption.parent, adoption.field
        fields["step"] = msgspec.json.encode(adoption.step).decode()
    return pack(fields)


class ReleaseFlows(Order):
    """Ends a producer's hold on what it wrote. The `unsealed` workflows fail, for `reason`."""

    verb = "flow_release"
    owner: str
    lease: str
    reason: str = ""
    unsealed: Sequence[str] = ()

    def arguments(self) -> Sequence[Argument]:
        return self.owner, self.lease, self.reason, *self.unsealed


class LookAtFlows(Request[list[StoredFlow | None]]):
    """With a `token`, the end of each workflow is signalled to it."""

    verb = "flow_look"
    most_joined = 200
    ids: Sequence[str]
    token: str = ""

    def arguments(self) -> Sequence[Argument]:
        return self.token, *self.ids

    def read(self, reply: Any) -> list[StoredFlow | None]:
        return [_stored_flow(*row) for row in reply]


def _stored_flow(
    fields: list[bytes | None], unstarted: int, result: bytes | None
) -> StoredFlow | None:
    status, stop, kind, name, error, parent, *numbers = (field or b"" for field in fields)
    if not kind:
        return None
    created, ended, total, succeeded, failed, cancelled, dropped = (int(n or 0) for n in numbers)
    return StoredFlow(
        status=FlowStatus(status.decode()),
        stop=FlowStop(stop.decode()) if stop else None,
        kind=kind.decode(),
        name=name.decode(),
        error=error.decode(),
        parent=parent.decode() or None,
        result=Summary.decode(result) if result else None,
        created=created or None,
        ended=ended or None,
        total=total,
        unstarted=unstarted,
        succeeded=succeeded,
        failed=failed,
        cancelled=cancelled,
        dropped=dropped,
    )


class Collected(Struct):
    collects: bool
    # One for each member, or None if it has not succeeded. A large one needs `fetch_passed_on`.
    summaries: list[Summary | None]


class ReadResults(Request[Collected | None]):
    """For some of a batch's members, from `offset` on. None if there is no such batch."""

    verb = "flow_results"
    batch: str
    offset: int

    def read(self, reply: Any) -> Collected | None:
        if not reply:
            return None
        collects, stored = reply
        summaries = [None if each is None else Summary.passed_on(each) for each in stored]
        return Collected(bool(collects), summaries)


class ListBatches(Request[list[str]]):
    """Their ids, newest first."""

    verb = "batches"
    offset: int
    limit: int

    def read(self, reply: Any) -> list[str]:
        return [batch.decode() for batch in reply]
