"""Turns calls into stored jobs."""

import contextvars
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from qworker.codec import PLAIN, Codec
from qworker.definition import Definition
from qworker.errors import ConfigError, InvalidArguments, JobError, StoreError
from qworker.events import Bus, JobQueued
from qworker.handle import Handle
from qworker.integration import Integration
from qworker.records import Gate, Meta, Spec, Summary, new_id
from qworker.signature import Values
from qworker.store import Operation, Store
from qworker.text import one_line

R_co = TypeVar("R_co", covariant=True)
T = TypeVar("T")

Carry = Sequence[contextvars.ContextVar[Any]] | Mapping[contextvars.ContextVar[Any], Any]

# What one script takes at most, so that it never holds Redis up.
CHUNK_JOBS = 500
CHUNK_BYTES = 1_000_000
MOST_TAGS = 50


class Route(NamedTuple):
    """A job, with what `using` has changed."""

    definition: Definition
    dispatcher: "Dispatcher"
    queue: str
    head: bytes  # the start of its body
    delay: int | None = None
    at: int | None = None
    tags: tuple[str, ...] = ()
    after_commit: bool = True
    is_plain: bool = False  # it needs neither a Spec nor Meta


class Call(Generic[R_co]):
    """A job with its arguments, checked and encoded, and not yet dispatched."""

    __slots__ = ("payload", "route", "values")

    def __init__(self, route: Route, values: Values, payload: bytes) -> None:
        self.route = route
        self.values = values
        self.payload = payload

    def __repr__(self) -> str:
        return describe_call(self.route.definition, self.values)


class Place(NamedTuple):
    """Where a job stands in workflows: the one that it reports to, and those that it can see."""

    flow: str | None = None
    link: bool = False
    batches: tuple[str, ...] = ()
    chain: str | None = None


NOWHERE = Place()


class Deferred:
    """An operation that waits for a transaction to commit."""

    def __init__(self, store: Store, operation: Operation[Any]) -> None:
        self._store, self._operation = store, operation

    def send(self) -> None:
        self._store.run(self._operation)

    async def asend(self) -> None:
        await self._store.arun(self._operation)


class Dispatcher:
    def __init__(
        self, store: Store, max_payload: int, carry: Carry, integrations: list[Integration]
    ) -> None:
        self.store, self.max_payload, self.integrations = store, max_payload, integrations
        self.events = Bus()
        self.definitions: dict[str, Definition] = {}
        self.carried: dict[str, tuple[contextvars.ContextVar[Any], Codec]] = {}
        for variable in carry:
            if not isinstance(variable, contextvars.ContextVar) or variable.name in self.carried:
                raise ConfigError(f"carry takes ContextVars with distinct names, not {variable!r}")
            codec = Codec(carry[variable]) if isinstance(carry, Mapping) else PLAIN
            self.carried[variable.name] = variable, codec

    def route(self, definition: Definition, queue: str, **changes: Any) -> Route:
        route = Route(definition, self, queue, f"{queue} {definition.name} ".encode(), **changes)
        extras = definition.has_keys, route.delay, route.at, route.tags, self.carried
        return route._replace(is_plain=not any(extras) and not self.integrations)

    def result_of(self, summary: Summary) -> Any:
        if summary.result.startswith(b"!"):
            raise JobError(summary.result[1:].decode(), summary.status)
        definition = self.definitions.get(summary.name)
        return (definition.signature.result if definition else PLAIN).decode(summary.result)

    def check_size(self, size: int, what: str) -> None:
        if size > self.max_payload:
            raise InvalidArguments(
                f"{what} would take {size:,} bytes, over the limit of {self.max_payload:,}; "
                "store the data elsewhere and pass its id, or raise App(max_payload=...)"
            )

    def open_transaction(self) -> Integration | None:
        return next((each for each in self.integrations if each.in_transaction()), None)

    def checked(self, call: object) -> Call[Any]:
        if not isinstance(call, Call):
            raise InvalidArguments(
                f"expected a call, such as my_job.call(...), not a {type(call).__name__}"
            )
        if call.route.dispatcher is not self:
            raise InvalidArguments(f"{call.route.definition.name} belongs to another app")
        return call

    def body(self, call: Call[Any], job_id: str, place: Place = NOWHERE) -> bytes:
        """The job as it is stored. A schedule's job has no id yet, and gets no headers."""
        route = call.route
        spec = Spec(delay=route.delay, at=route.at, flow=place.flow, link=place.link)
        meta = Meta(batches=place.batches, chain=place.chain)
        if not route.is_plain:
            self._add_extras(call, job_id, spec, meta)
        extras = msgspec.json.encode(meta)
        if extras == b"{}":
            return b"%b%b\n%b" % (route.head, spec.sealed(), call.payload)
        self.check_size(len(call.payload) + len(extras), "the arguments and carried values")
        return b"%b%b\n%b\n%b" % (route.head, spec.sealed(), call.payload, extras)

    def carried_values(self) -> Values:
        return {name: _value_of(variable) for name, (variable, _) in self.carried.items()}

    def _add_extras(self, call: Call[Any], job_id: str, spec: Spec, meta: Meta) -> None:
        route, definition = call.route, call.route.definition
        for name, (variable, codec) in self.carried.items():
            if (value := variable.get(meta)) is not meta:
                what = f"the carried variable {name!r} (give it a type with carry={{var: Type}})"
                meta.carry[name] = msgspec.Raw(codec.encode(value, what))
        for integration in self.integrations if job_id else ():
            meta.headers |= integration.headers(job_id, definition.name, route.queue)
        meta.tags = list(route.tags)
        if not definition.has_keys:
            return
        values = self.carried_values() | definition.signature.with_defaults(call.values)
        meta.redact = definition.redact
        meta.tags += [tag.render(values) for tag in definition.tags]
        gates = [limit.gate(values) for limit in definition.limits]
        if definition.unique:
            spec.unique, mutex = definition.unique.resolve(definition.name, values)
            gates += [mutex] if mutex else []
        if len(gates) > 1:
            gates = _merged(gates)
        spec.gates = gates or None

    def send(self, calls: Iterable[Call[T]]) -> Operation[list[Handle[T]]]:
        """Checks every call before it sends any."""
        handles: list[Handle[T]] = []
        routes: list[Route] = []
        bodies: list[bytes] = []
        for call in calls:
            if type(call) is not Call or call.route.dispatcher is not self:
                self.checked(call)
            route, job_id = call.route, new_id()
            bodies.append(
                b"%b\n%b" % (route.head, call.payload)
                if route.is_plain
                else self.body(call, job_id)
            )
            handles.append(Handle(self, job_id))
            routes.append(route)
        now = handles, routes, bodies
        if self.integrations and (transaction := self.open_transaction()):
            jobs = list(zip(*now, strict=True))
            if later := [job for job in jobs if job[1].after_commit]:
                transaction.on_commit(Deferred(self.store, self._write(*zip(*later, strict=True))))
            at_once = [job for job in jobs if not job[1].after_commit]
            now = tuple(zip(*at_once, strict=True)) or ([], [], [])  # type: ignore[assignment]
        yield from self._write(*now)
        return handles

    def _write(
        self, handles: Sequence[Handle[Any]], routes: Sequence[Route], bodies: Sequence[bytes]
    ) -> Operation[None]:
        start = 0
        while start < len(bodies):
            end = _chunk_end(bodies, start)
            arguments: list[Any] = [None] * (2 * (end - start))
            arguments[::2] = [handle.id for handle in handles[start:end]]
            arguments[1::2] = bodies[start:end]
            try:
                duplicates = yield ("dispatch", *arguments)
            except StoreError as error:
                if start:
                    error.add_note(f"The first {start:,} of {len(bodies):,} jobs were dispatched.")
                raise
            if duplicates:
                originals = dict(duplicates)
                for handle in handles[start:end]:
                    if original := originals.get(handle.id.encode()):
                        handle.id, handle.duplicate = original.decode(), True
            if self.events.listeners:
                for handle, route in zip(handles[start:end], routes[start:end], strict=True):
                    if not handle.duplicate:
                        self.events.emit(JobQueued(handle.id, route.definition.name, route.queue))
            start = end


def describe_call(definition: Definition, values: Values) -> str:
    shown = (f"{n}={'…' if n in definition.redact else repr(v)}" for n, v in values.items())
    return one_line(f"{definition.name}({', '.join(shown)})")


def _chunk_end(bodies: Sequence[bytes], start: int) -> int:
    count = min(CHUNK_JOBS, len(bodies) - start)
    while count > 1 and sum(map(len, bodies[start : start + count])) > CHUNK_BYTES:
        count //= 2
    return start + count


def _value_of(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return None


def _merged(gates: list[Gate]) -> list[Gate]:
    """The strictest gate of each name. Those that drop come first, or a job would wait at
    another gate only to be dropped later."""
    strictest = {gate.name: gate for gate in sorted(gates, key=lambda gate: -gate.count)}
    return sorted(strictest.values(), key=lambda gate: (not gate.drop, gate.name))
