"""Turns a value into JSON and back by its annotation, or refuses it."""

import dataclasses
import functools
import marshal
import operator
import reprlib
import types
import typing
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import msgspec

from qworker.errors import InvalidArguments
from qworker.text import one_line

MAX_DEPTH = 100

_SCALARS = (str, int, bool, type(None))
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_SQUARE = bytes.maketrans(b"{}", b"[]")


def _encode_other(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump_json"):
        return msgspec.Raw(value.model_dump_json(by_alias=True, round_trip=True))
    raise TypeError(
        f"a {type(value).__name__} cannot be stored; pass its id, plain values or a dataclass"
    )


def _decode_other(kind: Any, value: Any) -> Any:
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return kind(value)
    if hasattr(kind, "model_validate_json"):
        return kind.model_validate_json(to_json(value))
    return value


to_json = msgspec.json.Encoder(enc_hook=_encode_other).encode


class _Member(msgspec.Struct, rename={"kind": "$type", "value": "$value"}):
    """Says which member of a union a value is, where its JSON alone does not."""

    kind: str
    value: msgspec.Raw


class Codec:
    decode: Callable[[Any], Any]

    def __init__(self, annotation: Any = Any) -> None:
        self._members: dict[str, Codec] = {}
        self._advice = "annotate it with its exact type, or pass plain JSON values"
        members = typing.get_args(annotation) if _is_union(annotation) else (annotation,)
        # Values of these types need no trial run.
        self.exact = frozenset(k for k in _SCALARS if k in members or annotation is Any)
        try:
            widened = _keeping_ints(annotation)
            self.decode = msgspec.json.Decoder(widened, dec_hook=_decode_other).decode
        except (TypeError, NameError) as error:
            if len(members) > 1:
                self._members = {getattr(m, "__name__", ""): Codec(m) for m in members}
                self.decode = self._decode_member
                self.exact = frozenset()
            else:
                self.decode = msgspec.json.decode
                self._advice = f"its annotation cannot be used ({error}), so pass plain JSON values"

    def encode(self, value: Any, what: str) -> bytes:
        """Raises InvalidArguments unless `decode` gives back an equal value of the same type."""
        try:
            data = to_json(value)
            if type(value) in self.exact:
                return data
            if _is_too_deep(data):
                raise RecursionError
            if type(value).__name__ in self._members:
                data = to_json(_Member(type(value).__name__, msgspec.Raw(data)))
            change = _first_change(value, self.decode(data), "")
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
        if bytes(data).startswith(b'{"$type"'):
            member = msgspec.json.decode(data, type=_Member)
            if member.kind in self._members:
                return self._members[member.kind].decode(member.value)
        for codec in self._members.values():
            try:
                return codec.decode(data)
            except msgspec.ValidationError:
                continue
        raise msgspec.ValidationError(f"Expected {' | '.join(self._members)}")


def unwrapped(function: Any) -> Any:
    while isinstance(function, functools.partial) or hasattr(function, "__wrapped__"):
        function = getattr(function, "__wrapped__", None) or function.func
    return function


def annotation_of(function: Any, name: str) -> Any:
    """One at a time, so that a name which exists only for type checkers spoils no other."""
    function = unwrapped(function)
    try:
        only = types.SimpleNamespace(__annotations__={name: function.__annotations__[name]})
        return typing.get_type_hints(only, function.__globals__, include_extras=True)[name]
    except (AttributeError, KeyError, NameError, SyntaxError, TypeError):
        return Any


def fields_of(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass, msgspec struct or pydantic model."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if hasattr(value, "model_dump_json"):
        return dict(value)
    return None


def _is_union(annotation: Any) -> bool:
    return typing.get_origin(annotation) in (typing.Union, types.UnionType)


def _keeping_ints(annotation: Any) -> Any:
    """Type checkers let an int pass for a float, so it must arrive as the int that it was."""
    if annotation is float:
        return int | float
    arguments = typing.get_args(annotation)
    widened = tuple(_keeping_ints(argument) for argument in arguments)
    if widened == arguments:
        return annotation
    if _is_union(annotation):
        return functools.reduce(operator.or_, widened)
    return typing.get_origin(annotation)[widened]


def _is_too_deep(data: bytes) -> bool:
    if len(data) < 2 * MAX_DEPTH or data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_SQUARE, _ALL_BUT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _first_change(sent: Any, back: Any, path: str) -> str | None:
    kind = type(sent)
    if kind is not type(back):
        if kind is float and back is None:
            return f"{path} is {sent}, which JSON cannot hold"
        return f"{path} is a {kind.__name__} and would arrive as a {type(back).__name__}"
    if kind in (list, dict, tuple) and _same_builtins(sent, back):
        return None
    if isinstance(sent, set | frozenset) and sent == back:
        twins = {item: item for item in back}
        pairs = [(path + " has a member that", item, twins[item]) for item in sent]
    elif isinstance(sent, list | tuple) and len(sent) == len(back):
        pairs = [(f"{path}[{i}]", item, back[i]) for i, item in enumerate(sent)]
    elif isinstance(sent, dict) and len(sent) == len(back):
        # A TypedDict's keys may come back in another order.
        twins = {key: key for key in back}
        pairs = []
        for key, in_place in zip(sent, back, strict=True):
            twin = twins.get(key, in_place)
            pairs.append((path + " has a key that", key, twin))
            pairs.append((f"{path}[{reprlib.repr(key)}]", sent[key], back[twin]))
    elif (fields := fields_of(sent)) is not None:
        pairs = [(f"{path}.{n}", item, getattr(back, n, None)) for n, item in fields.items()]
    else:
        return None if sent == back else f"{path} would arrive with another value"
    return next(filter(None, (_first_change(a, b, where) for where, a, b in pairs)), None)


def _same_builtins(sent: Any, back: Any) -> bool:
    """Compares types and values at C speed. Nothing is ever loaded from these bytes."""
    try:
        return marshal.dumps(sent, 2) == marshal.dumps(back, 2)
    except ValueError:
        return False


PLAIN = Codec()
