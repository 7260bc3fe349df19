"""An outbox's rows, which the app's database stores, and what a relay reports of them."""

import base64

import msgspec
from msgspec import Struct

from qworker.store.format.flows import FlowPart
from qworker.store.format.records import Envelope

_VERSION = "1"
_TIME_DIGITS = 16
_PART_DIGITS = 6


class Parcel(Struct, omit_defaults=True):
    """What one row holds: a job, or part of a workflow."""

    job: Envelope | None = None
    flow: FlowPart | None = None

    @property
    def id(self) -> str:
        """That of its job or workflow."""
        return self.flow.root if self.flow else self.jobs()[0].id

    def jobs(self) -> list[Envelope]:
        return [self.job] if self.job else list(self.flow.members() if self.flow else ())

    def ordered_keys(self) -> set[str]:
        specs = (job.spec for job in self.jobs())
        return {spec.ordered for spec in specs if spec and spec.ordered is not None}

    def encode(self) -> str:
        """As ASCII, which no database's character set can change."""
        return f"{_VERSION} {base64.b64encode(_encode(self)).decode()}"

    @staticmethod
    def decode(body: str) -> Parcel:
        """Raises ValueError, with the reason."""
        version, _, text = body.partition(" ")
        if version != _VERSION and version.isdecimal():
            raise ValueError("a later release of qworker stored it; upgrade the workers")
        try:
            parcel = _decode(base64.b64decode(text, validate=True))
        except ValueError as error:
            raise ValueError(f"it is damaged ({error})") from None
        if not (parcel.job or parcel.flow):
            raise ValueError("it is damaged (it holds no job)")
        return parcel


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Parcel).decode


class Row(Struct):
    id: str
    parcel: Parcel
    home: str = ""  # its producer's name for the database


def row_id(microseconds: int, name: str = "", part: int = 0) -> str:
    """Ids sort by age, and a workflow's parts stand together in their order."""
    return f"{microseconds:0{_TIME_DIGITS}d}{name}{part:0{_PART_DIGITS}d}"


def time_of(row: str) -> float:
    """In seconds, on its producer's clock."""
    digits = row[:_TIME_DIGITS]
    return int(digits) / 1e6 if digits.isdecimal() else 0


def as_of_its_dispatch(row: Row) -> Row:
    """For a row that has waited: its jobs neither replace newer arguments, nor live longer."""
    made = int(time_of(row.id) * 1000)
    for spec in filter(None, (job.spec for job in row.parcel.jobs())):
        if spec.unique and spec.unique.wait:
            spec.unique.made = made
        if spec.expires or spec.expires_at:
            spec.made = made
    return row


def name_of(row: str) -> str:
    """For a job that is not in a workflow, its id."""
    return row[_TIME_DIGITS:-_PART_DIGITS]


def pattern_for(name: str) -> str:
    """For SQL's LIKE: matches the ids that have this name."""
    return "_" * _TIME_DIGITS + name + "_" * _PART_DIGITS


def stem_of(row: str) -> str:
    """What the ids of a workflow's parts have in common."""
    return row[:-_PART_DIGITS]


class Backlog(Struct):
    """The rows in one database. With `trouble`, they may not have been counted."""

    database: str
    unsent: int | None = None
    oldest: str | None = None  # the id of that unsent row
    set_aside: int | None = None
    first: str | None = None  # the id of the first row of either kind
    trouble: str | None = None
