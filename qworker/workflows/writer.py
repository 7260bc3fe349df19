"""Writes a workflow to Redis in bounded parts."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from qworker.dispatch import CHUNK_BYTES, CHUNK_JOBS, Call, Deferred, Dispatcher, Place
from qworker.errors import ConfigError, InvalidArguments, QworkerError
from qworker.events import JobQueued
from qworker.limits import Debounce
from qworker.owner import Owner
from qworker.records import new_id, pack
from qworker.store import Operation, tidy_up
from qworker.text import one_line

MAX_NESTING = 32

# What `flow_write` takes: 'open', 'add' or 'seal', the workflow, and the data.
Step = tuple[str, str, bytes]


class Plan(Protocol):
    kind: str
    fields: dict[str, str]
    callbacks: dict[str, Call[Any] | None]

    def members(self) -> Iterable[Any]: ...


class Target(Protocol):
    dispatcher: Dispatcher
    id: str
    duplicate: bool


def steps_of(
    dispatcher: Dispatcher, plan: Plan, flow: str, outer: Place, depth: int = 0
) -> Iterator[Step]:
    if depth > MAX_NESTING:
        raise ConfigError(f"workflows nest at most {MAX_NESTING} deep")
    if plan.kind == "chain":
        place = Place(flow, True, outer.batches, flow)
    else:
        place = Place(flow, False, (*outer.batches, flow), outer.chain)
    fields = {"kind": plan.kind, **plan.fields}
    for name, callback in plan.callbacks.items():
        if callback:
            fields[name] = _entry(
                dispatcher, callback, place._replace(flow=None, link=False)
            ).decode()
    if outer.flow:
        fields["parent"] = outer.flow
    yield "open", flow, pack(fields)
    # Before its members, so that if the producer dies, the workflow around it sees it fail.
    if outer.flow:
        yield "add", outer.flow, flow.encode()
    yield from member_steps(dispatcher, plan.members(), place, depth)
    yield "seal", flow, b""


def member_steps(
    dispatcher: Dispatcher, members: Iterable[Any], place: Place, depth: int = 0
) -> Iterator[Step]:
    for member in members:
        if hasattr(member, "members"):
            yield from steps_of(dispatcher, member, new_id(), place, depth + 1)
        else:
            yield "add", place.flow or "", _entry(dispatcher, member, place)


def _entry(dispatcher: Dispatcher, call: Call[Any], place: Place) -> bytes:
    if isinstance(dispatcher.checked(call).route.definition.unique, Debounce):
        raise InvalidArguments(
            f"{call.route.definition.name} is debounced, so a later dispatch could replace it; "
            "it cannot be part of a workflow"
        )
    job_id = new_id()
    return b"%b %b" % (job_id.encode(), dispatcher.body(call, job_id, place))


def write(
    handle: Target, steps: Iterator[Step], *, exists: bool, after_commit: bool
) -> Operation[None]:
    """Sends the steps now or, having checked them all, when the open transaction commits."""
    dispatcher = handle.dispatcher
    if after_commit and (transaction := dispatcher.open_transaction()):
        transaction.on_commit(Deferred(dispatcher.store, _send(handle, iter(list(steps)), exists)))
    else:
        yield from _send(handle, steps, exists)


def _send(handle: Target, steps: Iterator[Step], exists: bool) -> Operation[None]:
    part, is_last = _next_part(steps)
    if is_last:
        return (yield from _send_part(handle, ("", "", ""), exists, part))
    # The rest may never come, so it is written under a lease.
    owner = Owner(handle.dispatcher.store)
    opened: list[str] = []
    try:
        while True:
            opened += [flow for step, flow, _ in part if step == "open"]
            yield from _send_part(handle, owner.enrol(), exists, part)
            sealed = {flow for step, flow, _ in part if step == "seal"}
            opened, exists = [flow for flow in opened if flow not in sealed], True
            if is_last:
                break
            part, is_last = _next_part(steps)
    except BaseException as error:
        reason = one_line(f"its producer raised {type(error).__name__}: {error}")
        yield from owner.abandon(error, "flow_release", reason, *opened)
        raise
    yield from owner.release("flow_release", "")


def _next_part(steps: Iterator[Step]) -> tuple[list[Step], bool]:
    part, size = [], 0
    for step in steps:
        part.append(step)
        size += len(step[2])
        # Only after an add: a seal may be the last step, and end the workflow.
        if (len(part) >= CHUNK_JOBS or size >= CHUNK_BYTES) and step[0] == "add":
            return part, False
    return part, True


def _send_part(
    handle: Target, owner: tuple[Any, ...], exists: bool, part: list[Step]
) -> Operation[None]:
    dispatcher, root = handle.dispatcher, handle.id
    arguments = [argument for step in part for argument in step]
    verdict, original, is_untidy = yield ("flow_write", *owner, root, int(exists), *arguments)
    if verdict == b"ended":
        raise QworkerError(f"the workflow {root} has ended, so it takes no more members")
    if verdict == b"lost":
        raise QworkerError(f"the workflow {root} has failed: its producer was silent for too long")
    handle.duplicate = bool(original)
    if is_untidy:
        yield from tidy_up()
    if dispatcher.events.listeners and not original:
        for step, _, entry in part:
            if step == "add" and b" " in entry:
                job_id, queue, name, _ = entry.decode().split(" ", 3)
                dispatcher.events.emit(JobQueued(job_id, name, queue))
