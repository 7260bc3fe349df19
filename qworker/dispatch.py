"""Turns calls into stored jobs."""

import contextvars
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from qworker.codec import PLAIN, Codec
from qworker.definition import Definition
from qworker.errors import ConfigError, InvalidArguments, JobError, StoreError
from qworker.events import Bus, JobQueued
from qworker.handle import Handle
from qworker.integration import Integration
from qworker.records import Meta, Spec, Summary, new_id
from qworker.signature import Values
from qworker.store import Operation, Store
from qworker.text import one_line

R_co = TypeVar("R_co", covariant=True)
T = TypeVar("T")

Carry = Sequence[contextvars.ContextVar[Any]] | Mapping[contextvars.ContextVar[Any], Any]

# What one script takes at most, so that it never holds Redis up.
CHUNK_JOBS = 500
CHUNK_BYTES = 1_000_000
# A job with a spec is several times the work, so fewer of them fit.
_SPEC_WEIGHT = CHUNK_BYTES // 150
# Lua hashes every string that it makes, so a large job's record is put together here.
_LARGE = 8000
MOST_TAGS = 50


class Route(Struct, frozen=True):
    """A job, with what `using` has changed."""

    definition: Definition
    dispatcher: "Dispatcher"
    queue: str
    head: bytes  # the start of its body
    is_plain: bool  # it needs neither a Spec nor Meta
    delay: int | None = None
    at: int | None = None
    tags: tuple[str, ...] = ()
    after_commit: bool = True


class Call(Struct, Generic[R_co], frozen=True, eq=False):
    """A job with its arguments, checked and encoded, and not yet dispatched."""

    route: Route
    payload: bytes

    @property
    def values(self) -> Values:
        """From the payload, since the caller may have changed the objects that it passed."""
        return self.route.definition.signature.decode(self.payload)

    def __repr__(self) -> str:
        return describe_call(self.route.definition, self.values)


class Place(NamedTuple):
    """Where a job stands in workflows: the one that it reports to, and those that it can see."""

    flow: str | None = None
    link: bool = False
    batches: tuple[str, ...] = ()
    chain: str | None = None


NOWHERE = Place()

# A job that is ready to be sent, with its body.
Parcel = tuple[Handle[Any], Route, bytes]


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
        extras = [changes.get(name) for name in ("delay", "at", "tags")]
        is_plain = not any((*extras, definition.has_keys, self.carried, self.integrations))
        head = f"{queue} {definition.name} ".encode()
        return Route(definition, self, queue, head, is_plain, **changes)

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
                f"expected a call, such as my_job.call(...), not {type(call).__name__}"
            )
        if call.route.dispatcher is not self:
            raise InvalidArguments(f"{call.route.definition.name} belongs to another app")
        return call

    def body(self, call: Call[Any], job_id: str, place: Place = NOWHERE) -> bytes:
        """The job as it is stored. A schedule's job has no id yet, and gets no headers."""
        route, definition = call.route, call.route.definition
        spec = Spec(delay=route.delay, at=route.at, flow=place.flow, link=place.link)
        tags, headers = list(route.tags), {}
        if definition.has_keys:
            values = self.carried_values() | definition.signature.with_defaults(call.values)
            tags += [tag.render(values) for tag in definition.tags]
            _add_keys(spec, definition, values)
            if definition.redact:
                _check_hidden(definition, values, spec, tags)
        for integration in self.integrations if job_id else ():
            headers.update(integration.headers(job_id, definition.name, route.queue))
        meta = Meta(tags, self._carry(), headers, definition.redact, place.batches, place.chain)
        extras = msgspec.json.encode(meta)
        if extras == b"{}":
            return b"%b%b\n%b" % (route.head, spec.sealed(), call.payload)
        self.check_size(len(call.payload) + len(extras), "the arguments and carried values")
        return b"%b%b\n%b\n%b" % (route.head, spec.sealed(), call.payload, extras)

    def carried_values(self) -> Values:
        return {name: _value_of(variable) for name, (variable, _) in self.carried.items()}

    def _carry(self) -> dict[str, msgspec.Raw]:
        carry = {}
        for name, (variable, codec) in self.carried.items():
            if (value := variable.get(msgspec.UNSET)) is not msgspec.UNSET:
                what = f"the carried variable {name!r} (give it a type with carry={{var: Type}})"
                carry[name] = msgspec.Raw(codec.encode(value, what))
        return carry

    def send(self, calls: Iterable[Call[T]]) -> tuple[list[Handle[T]], Operation[None]]:
        """Checks every call. Returns their handles, and the operation that sends them."""
        handles: list[Handle[T]] = []
        parcels: list[Parcel] = []
        for call in calls:
            if type(call) is not Call or call.route.dispatcher is not self:
                self.checked(call)
            route = call.route
            handle: Handle[T] = Handle(self, new_id())
            if route.is_plain:
                body = b"%b\n%b" % (route.head, call.payload)
            else:
                body = self.body(call, handle.id)
            handles.append(handle)
            parcels.append((handle, route, body))
        if self.integrations and (transaction := self.open_transaction()):
            if later := [parcel for parcel in parcels if parcel[1].after_commit]:
                transaction.on_commit(Deferred(self.store, self._write(later)))
            parcels = [parcel for parcel in parcels if not parcel[1].after_commit]
        return handles, self._write(parcels)

    def _write(self, parcels: list[Parcel]) -> Operation[None]:
        start = 0
        while start < len(parcels):
            request: list[str | bytes] = ["dispatch"]
            room = CHUNK_BYTES
            for handle, route, body in parcels[start : start + CHUNK_JOBS]:
                if len(body) < _LARGE:
                    request += handle.id, body
                else:
                    request += "+" + handle.id, b"1 %d %b" % (time.time() * 1000, body)
                room -= len(body) if route.is_plain else len(body) + _SPEC_WEIGHT
                if room <= 0:
                    break
            try:
                duplicates = yield tuple(request)
            except StoreError as error:
                if start:
                    error.add_note(f"The first {start:,} of {len(parcels):,} jobs were dispatched.")
                raise
            end = start + len(request) // 2
            if duplicates or self.events.listeners:
                self._announce(parcels[start:end], dict(duplicates or ()))
            start = end

    def _announce(self, parcels: list[Parcel], originals: dict[bytes, bytes]) -> None:
        for handle, route, _ in parcels:
            if original := originals.get(handle.id.encode()):
                handle.id, handle.duplicate = original.decode(), True
            elif self.events.listeners:
                self.events.emit(JobQueued(handle.id, route.definition.name, route.queue))


def describe_call(definition: Definition, values: Values) -> str:
    shown = (f"{n}={'…' if n in definition.redact else repr(v)}" for n, v in values.items())
    return one_line(f"{definition.name}({', '.join(shown)})")


def _value_of(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return None


def _add_keys(spec: Spec, definition: Definition, values: Values) -> None:
    gates = [limit.gate(values) for limit in definition.limits]
    if definition.unique:
        spec.unique, mutex = definition.unique.resolve(definition.name, values)
        gates += [mutex] if mutex else []
    if len(gates) > 1:
        strictest = {gate.name: gate for gate in sorted(gates, key=lambda gate: -gate.count)}
        # Those that drop come first, or a job would wait at another only to be dropped later.
        gates = sorted(strictest.values(), key=lambda gate: (not gate.drop, gate.name))
    spec.gates = gates or None


def _check_hidden(definition: Definition, values: Values, spec: Spec, tags: list[str]) -> None:
    shown = [
        *tags,
        *(gate.name for gate in spec.gates or ()),
        spec.unique.key if spec.unique else "",
    ]
    for name in definition.redact:
        secret = values[name]
        if (
            isinstance(secret, str)
            and len(secret) > 7
            and any(secret[:50] in text for text in shown)
        ):
            raise InvalidArguments(
                f"a key or tag of {definition.name} would show the redacted {name!r}; "
                "let its function return a hash"
            )
