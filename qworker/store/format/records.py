"""A job as it was dispatched.

An `Envelope` is a job on its way to Redis, and a `Record` is one read back. Stored, it is a
header, `1 TIME QUEUE NAME SPEC`; a line with the arguments, its payload; and maybe a line of Meta.
"""

import functools
import hashlib
from typing import Any

import msgspec
from msgspec import Struct

from qworker.store.format.gates import Gate
from qworker.util.marks import MARK, decode_without_marks, without_marks
from qworker.util.text import HIDDEN

# Lua hashes every string that it handles, so a payload over this size travels beside the
# scripts, to a key of its own. Below it, that would cost more than it saves.
LARGE_PAYLOAD = 32_000
# The start of such a payload stays in the record, to be shown if the rest is lost.
_PREVIEW = 2000
# Stands before such a job's name. A worker that does not know of it then finds no such job, and
# leaves it to others.
_LARGE_MARK = "+"
_SEAL_LENGTH = 8


class UniqueKey(Struct, omit_defaults=True):
    key: str
    until_started: bool = False
    ttl: int | None = None
    wait: int | None = None
    max_wait: int | None = None
    keep: int | None = None
    made: int | None = None  # when a debounced job was dispatched, if a relay has sent it since


class Spec(Struct, omit_defaults=True):
    """The part of a job that the scripts act on."""

    unique: UniqueKey | None = None
    gates: list[Gate] | None = None
    delay: int | None = None
    at: int | None = None
    flow: str | None = None  # the workflow that it reports to
    link: bool = False  # its result is passed on: along its chain, or to its parent
    parent: str | None = None  # the job whose child it is
    schedule: str | None = None  # the one that has queued it
    hook: str | None = None  # it is the failure hook of the job with this id
    payload: str | None = None  # the id under which its large payload is stored
    priority: int = 0
    fair: str | None = None
    weight: float | None = None  # of its fair key, unless that is 1
    ordered: str | None = None
    holds: bool = False  # its failure holds its ordered key
    expires: int | None = None  # a span from when it is due
    expires_at: int | None = None
    made: int | None = None  # when a job that expires was dispatched, if it has waited in an outbox


class Meta(Struct, frozen=True, omit_defaults=True):
    """What travels with the arguments. No script reads it."""

    tags: list[str] = []
    carry: dict[str, msgspec.Raw] = {}
    headers: dict[str, str] = {}
    redact: list[str] = []
    batches: tuple[str, ...] = ()  # the outermost first
    chain: str | None = None
    # How many arguments were passed by position, if a decorator could tell the difference.
    positional: int | None = None
    parent: str | None = None  # the job that waits for it, or for its workflow
    # The unique and ordered keys that stay taken until it has ended, by the jobs that wait for it.
    held_keys: tuple[str, ...] = ()
    # The spellings of redacted values that an operator has replaced. Its steps may still hold them.
    former_secrets: tuple[str, ...] = ()

    def encode(self) -> bytes:
        return b"" if self == NO_META else msgspec.json.encode(self)

    @staticmethod
    def decode(data: bytes) -> Meta:
        return _decode_meta(data) if data else NO_META


NO_META = Meta()
_decode_meta = msgspec.json.Decoder(Meta).decode


class Envelope(Struct, gc=False):
    """All that Redis needs to queue a job. It is plain data, so msgspec can serialise it."""

    id: str
    queue: str
    name: str
    payload: bytes
    spec: Spec | None = None
    meta: bytes = b""  # an encoded Meta

    @property
    def size(self) -> int:
        return len(self.payload) + len(self.meta)

    def body(self) -> bytes:
        """The record without its start, `1 TIME`, which the script adds from Redis's clock."""
        name, spec, payload = self.name, self.spec, self.payload
        if len(payload) > LARGE_PAYLOAD:
            name, spec = (
                _LARGE_MARK + name,
                msgspec.structs.replace(spec or Spec(), payload=self.id),
            )
            payload = payload[:_PREVIEW].decode(errors="ignore").encode()
        body = f"{self.queue} {name} {_sealed(spec) if spec else ''}\n".encode() + payload
        return b"%b\n%b" % (body, self.meta) if self.meta else body

    def as_record(self) -> Record:
        """As it would be read back, but for the time."""
        return read_record(b"1 0 " + self.body())


def _sealed(spec: Spec) -> str:
    """With a checksum, so that damage is noticed before it can make a script fail."""
    data = msgspec.json.encode(spec)
    if data == b"{}":
        return ""
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()[:_SEAL_LENGTH] + data.decode()


class Record(Struct, gc=False):
    dispatched: int
    queue: str
    name: str
    payload: bytes
    meta: Meta = NO_META
    # Set while `payload` is only a preview, and the whole has yet to be fetched under this id.
    payload_id: str | None = None
    is_unreadable: bool = False  # `payload` then has all its bytes
    later_version: str | None = None  # it is unreadable because a later release stored it

    def raw_args(self, *, reveal: bool = False) -> dict[str, Any]:
        """As plain JSON. `reveal` includes what is stored as hidden, such as a SecretStr."""
        try:
            args = msgspec.json.decode(self.payload, type=dict[str, Any])
            if MARK not in self.payload:
                return args
            return {name: without_marks(each, reveal=reveal) for name, each in args.items()}
        except ValueError, RecursionError:
            return {}

    def shown_carry(self) -> dict[str, Any]:
        """The carried variables, with those hidden that have a redacted parameter's name."""
        return {
            name: HIDDEN if name in self.meta.redact else decode_without_marks(bytes(value))
            for name, value in self.meta.carry.items()
        }

    def shown_values(self) -> dict[str, Any]:
        return self.shown_carry() | self.shown_args() if self.meta.carry else self.shown_args()

    def shown_args(self) -> dict[str, Any]:
        """With those hidden that the job redacts."""
        return {n: HIDDEN if n in self.meta.redact else v for n, v in self.raw_args().items()}


# The jobs of one dispatch share their header.
@functools.lru_cache(maxsize=1)
def _read_header(header: bytes) -> tuple[int, str, str, str | None]:
    """The only parser of a record's header. Returns the time, queue, name and payload id."""
    version, dispatched, queue, name, sealed = header.decode().split(" ", 4)
    if version != "1":
        raise ValueError("it has another format")
    if not (sealed and name.startswith(_LARGE_MARK)):
        return int(dispatched), queue, name, None
    spec = msgspec.json.decode(sealed[_SEAL_LENGTH:], type=Spec)
    return int(dispatched), queue, name.removeprefix(_LARGE_MARK), spec.payload


def has_large_payload(data: bytes) -> bool:
    """Without decoding the record."""
    return data.find(b'"payload":"', 0, data.find(b"\n")) >= 0


def read_record(data: bytes) -> Record:
    """Never raises."""
    header, _, rest = data.partition(b"\n")
    payload, _, meta = rest.partition(b"\n")
    try:
        dispatched, queue, name, payload_id = _read_header(header)
        return Record(
            dispatched, queue, name, payload, _decode_meta(meta) if meta else NO_META, payload_id
        )
    except ValueError, RecursionError:
        pass
    number = header.partition(b" ")[0]
    later = number[:9].decode() if number.isdigit() and number != b"1" else None
    return Record(0, "", "?", data, is_unreadable=True, later_version=later)
