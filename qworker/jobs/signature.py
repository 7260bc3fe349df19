"""Stores a call's arguments by name, and rebuilds them for the function as it is now."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import NODEFAULT, UNSET
from msgspec.structs import asdict

from qworker.codec import Codec, decoder_for, to_json
from qworker.codec.annotations import Unresolved, annotation_of
from qworker.errors import InvalidArguments
from qworker.util.text import one_line, suggestion

Values = dict[str, Any]

_split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name = function, name
        self.declared = inspect.signature(function)
        parameters = self.declared.parameters.values()
        self.names = tuple(self.declared.parameters)
        self._positional = tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._defaults |= {p.name: () for p in parameters if p.kind is p.VAR_POSITIONAL}
        self._defaults |= {p.name: {} for p in parameters if p.kind is p.VAR_KEYWORD}
        self.required = frozenset(self.names) - self._defaults.keys()
        # The numbers of positional arguments that make a whole call by themselves.
        counts = range(len(self._positional) + 1)
        self._whole_counts = {n for n in counts if self.required <= set(self._positional[:n])}
        self._known = frozenset(self.names)
        self.by_keyword = all(
            p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters
        )
        # A decorator may look for its arguments by position.
        self.is_called_by_keyword = self.by_keyword and not hasattr(function, "__wrapped__")

    # Lazy, because an annotation may name a class that is defined further down.
    @functools.cached_property
    def codecs(self) -> dict[str, Codec]:
        codecs = {}
        for name, parameter in self.declared.parameters.items():
            annotation = annotation_of(self._function, name)
            item = Any if isinstance(annotation, Unresolved) else annotation
            if parameter.kind is parameter.VAR_POSITIONAL:
                annotation = tuple.__class_getitem__((item, ...))
            elif parameter.kind is parameter.VAR_KEYWORD:
                annotation = dict.__class_getitem__((str, item))
            codecs[name] = Codec(annotation)
        return codecs

    @functools.cached_property
    def result(self) -> Codec:
        return Codec(annotation_of(self._function, "return"))

    @functools.cached_property
    def _decode_at_once(self) -> Callable[[bytes], Any] | None:
        """To a struct with a field for each parameter, if msgspec can decode them all by itself."""
        if any(codec.native is None for codec in self.codecs.values()):
            return None
        fields = [
            (name, codec.native, NODEFAULT if name in self.required else UNSET)
            for name, codec in self.codecs.items()
        ]
        try:
            struct = msgspec.defstruct(self._name, fields, kw_only=True, forbid_unknown_fields=True)
            return decoder_for(struct)
        except (TypeError, ValueError, NameError):
            return None

    def bind(self, args: tuple[Any, ...], kwargs: Values) -> Values:
        # The usual calls skip `inspect`, which would take longer than all the rest.
        if self.by_keyword:
            values = dict(zip(self._positional, args))  # noqa: B905
            if not kwargs and len(args) in self._whole_counts:
                return values
            values.update(kwargs)
            is_whole = len(values) == len(args) + len(kwargs)
            if is_whole and (keys := values.keys()) >= self.required and keys <= self._known:
                return values
        try:
            return self.declared.bind(*args, **kwargs).arguments
        except TypeError as error:
            unknown = next((name for name in kwargs if name not in self.names), "")
            raise InvalidArguments(
                f"{self._name}({', '.join(self.names)}): {error}.{suggestion(unknown, self.names)}"
            ) from None

    def with_defaults(self, values: Values) -> Values:
        return self._defaults | values

    def encode(self, values: Values, limit: int) -> bytes:
        """No argument that needs a trial run gets one if it is over `limit` bytes."""
        codecs = self.codecs
        for name, value in values.items():
            if type(value) not in codecs[name].exact:
                break
        else:
            try:
                return to_json(values)
            except ValueError:
                pass  # The path below names the argument.
        return to_json(
            {
                name: msgspec.Raw(
                    codecs[name].encode(value, f"argument {name!r} of {self._name}", limit)
                )
                for name, value in values.items()
            }
        )

    def decode(self, payload: bytes) -> Values:
        if decode := self._decode_at_once:
            try:
                values: Values = asdict(decode(payload))
            except (ValueError, RecursionError):
                pass  # The path below names the argument.
            else:
                for name in self._defaults:
                    if values[name] is UNSET:
                        del values[name]
                return values
        return self._decode_singly(payload)

    def _decode_singly(self, payload: bytes) -> Values:
        codecs, name = self.codecs, None
        try:
            values: Values = _split_fields(payload)
            for name, raw in values.items():
                values[name] = codecs[name].decode(raw)
        except KeyError:
            raise InvalidArguments(f"{self._name} has no parameter {name!r}") from None
        except (ValueError, RecursionError) as error:
            what = f"argument {name!r} does not fit" if name else "the arguments are damaged for"
            raise InvalidArguments(f"{what} {self._name}: {one_line(str(error))}") from None
        if not values.keys() >= self.required:
            missing = ", ".join(sorted(self.required - values.keys()))
            raise InvalidArguments(f"{self._name} needs {missing}, which the job was not given")
        return values

    def spread(self, values: Values) -> tuple[tuple[Any, ...], Values]:
        """The positional and keyword arguments of the call."""
        bound = inspect.BoundArguments(self.declared, self.with_defaults(values))
        return bound.args, bound.kwargs
