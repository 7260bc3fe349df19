"""Turns a value into JSON and back by its annotation, or refuses it."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import msgspec

from qworker.codec import models
from qworker.codec.annotations import Unresolved, decodable, is_plain, members_of
from qworker.codec.changes import first_change
from qworker.codec.sizes import survey, too_large
from qworker.errors import InvalidArguments
from qworker.util.text import one_line

MAX_DEPTH = 100

_SCALARS = (str, int, bool, type(None))
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_SQUARE = bytes.maketrans(b"{}", b"[]")


def _encode_other(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    if models.is_model(value):
        return msgspec.Raw(models.dump(value))
    raise TypeError(
        f"{type(value).__name__} objects cannot be stored; pass an id, plain values or a dataclass"
    )


def _decode_other(kind: Any, value: Any) -> Any:
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return kind(value)
    return models.load(kind, value) if models.is_model(kind) else value


to_json = msgspec.json.Encoder(enc_hook=_encode_other).encode


def decoder_for(kind: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(kind, dec_hook=_decode_other).decode


class _Member(msgspec.Struct, rename={"kind": "$type", "value": "$value"}):
    """Says which member of a union a value is, where its JSON alone does not."""

    kind: str
    value: msgspec.Raw


class Codec:
    decode: Callable[[Any], Any]

    def __init__(self, annotation: Any = Any) -> None:
        self._members: dict[str, Codec] = {}
        self._advice = "convert it, or annotate it with its exact type"
        if isinstance(annotation, Unresolved):
            self._advice = (
                f"its annotation cannot be read at run time ({annotation.reason}), so define or "
                "import that at the top of the module"
            )
            annotation = Any
        self.kinds = members_of(annotation)
        # Values of these types need no trial run.
        self.exact = frozenset(k for k in _SCALARS if k in self.kinds or annotation is Any)
        self._is_plain = False
        # What msgspec can decode it as by itself, if anything.
        self.native: Any = None
        try:
            native = decodable(annotation)
            self.decode = decoder_for(native)
            self._is_plain, self.native = is_plain(annotation), native
        except (TypeError, NameError) as error:
            if len(self.kinds) > 1:
                self._members = {_label(kind): Codec(kind) for kind in self.kinds}
                self.decode = self._decode_member
                self.exact = frozenset()
            else:
                self.decode = msgspec.json.decode
                self._advice = f"its annotation cannot be used ({error}), so pass plain JSON values"

    def encode(self, value: Any, what: str, limit: int) -> bytes:
        """Raises InvalidArguments unless `decode` gives back an equal value of the same type.

        `limit` is the most bytes that it may take.
        """
        try:
            if type(value) in self.exact:
                return _within(limit, to_json(value), what)
            size, is_plain_value = survey(value, limit, MAX_DEPTH)
            if size > limit:
                raise too_large(what, size, limit, is_exact=False)
            data = _within(limit, to_json(value), what)
            # Where no type can change, equal is enough.
            if is_plain_value and self._is_plain and self.decode(data) == value:
                return data
            if _is_too_deep(data):
                raise RecursionError
            for kind, member in self._members.items():
                try:
                    as_member = msgspec.Raw(member.encode(value, what, limit))
                except InvalidArguments:
                    continue
                return _within(limit, to_json(_Member(kind, as_member)), what)
            change = first_change(value, self.decode(data))
        except InvalidArguments:
            raise
        except RecursionError:
            raise InvalidArguments(
                f"{what} is nested more than {MAX_DEPTH} deep, or contains itself; flatten it"
            ) from None
        except msgspec.ValidationError as error:
            problem = one_line(str(error))
            raise InvalidArguments(f"{what} does not fit its annotation: {problem}") from None
        except (TypeError, ValueError, OverflowError, msgspec.MsgspecError) as error:
            raise InvalidArguments(f"{what}: {one_line(str(error))}") from None
        if change:
            raise InvalidArguments(f"{what}{change}; {self._advice}")
        return data

    def _decode_member(self, data: Any) -> Any:
        if bytes(data.encode() if isinstance(data, str) else data).startswith(b'{"$type"'):
            member = msgspec.json.decode(data, type=_Member)
            if member.kind in self._members:
                return self._members[member.kind].decode(member.value)
        for codec in self._members.values():
            try:
                return codec.decode(data)
            except msgspec.ValidationError:
                continue
        raise msgspec.ValidationError(f"Expected {' | '.join(self._members)}")


def _within(limit: int, data: bytes, what: str) -> bytes:
    if len(data) > limit:
        raise too_large(what, len(data), limit)
    return data


def _label(kind: Any) -> str:
    return kind.__name__ if isinstance(kind, type) else repr(kind)


def _is_too_deep(data: bytes) -> bool:
    if len(data) < 2 * MAX_DEPTH or data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_SQUARE, _ALL_BUT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


PLAIN = Codec()
