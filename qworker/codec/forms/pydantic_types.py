"""The forms of a pydantic model's fields, and of pydantic's own types, such as HttpUrl."""

import contextlib
import functools
import typing
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from qworker.codec.forms.choices import Hidden, Wrapper
from qworker.codec.forms.described import DESCRIBED
from qworker.codec.forms.form import Form, Misfit
from qworker.codec.forms.untyped import JSON_TYPES
from qworker.util.marks import AS, VALUE, is_hidden, is_marked

# The rules that an AS mark names: to read a value as it was, or to have pydantic validate it.
_DESCRIBED, _PYDANTIC = "described", "pydantic"


class Held(Wrapper):
    """A model's field. Its validators may have left it with a value of any type."""

    def __init__(self, declared: Form, described: Form, annotation: Any, strict: bool) -> None:
        super().__init__(declared)
        self.as_is = declared.as_is
        self._rules = {_DESCRIBED: described, _PYDANTIC: Validated(annotation, self.label)}
        parts = list(_parts_of(annotation))
        if any(hasattr(part, "get_secret_value") for part in parts):
            self._rules = {rule: Hidden(form) for rule, form in self._rules.items()}
        # Where no type is declared, there is none to convert to, so that comes last.
        is_open = any(part in (Any, object, list, dict) or type(part) is TypeVar for part in parts)
        self._strict = strict or is_open
        self._attempts = [(_DESCRIBED, True), (_PYDANTIC, False)] + [(_DESCRIBED, False)] * is_open

    def write(self, value: Any, strict: bool) -> Any:
        try:
            data = self._inner.write(value, self._strict)
            if type(data) is not dict or not is_marked(data, AS):
                return data
            misfit = self.refusal(value)
        except Misfit as first:
            misfit = first
        for rule, is_strict in self._attempts:
            if rule == _DESCRIBED and misfit.is_final:
                continue
            try:
                return {AS: rule, VALUE: self._rules[rule].write(value, is_strict)}
            except Misfit as later:
                if later.is_final or (rule, is_strict) == (_DESCRIBED, False):
                    misfit = later
        raise misfit

    def read(self, data: Any) -> Any:
        if type(data) is dict and is_marked(data, AS) and (form := self._rules.get(data[AS])):
            return form.read(data[VALUE])
        return self._inner.read(data)


class Validated(Form):
    """A type that pydantic knows, such as HttpUrl."""

    is_native, json_types = False, JSON_TYPES - {type(None)}

    def __init__(self, annotation: Any, label: str) -> None:
        self._annotation, self.label = annotation, label

    @functools.cached_property
    def _adapter(self) -> Any:
        import pydantic

        return pydantic.TypeAdapter(self._annotation)

    def write(self, value: Any, strict: bool) -> Any:
        with contextlib.suppress(Exception):  # A type's own code may raise anything.
            try:
                # First, since pydantic's JSON would drop a time zone.
                data = DESCRIBED.write(value, True)
            except Misfit:
                data = self._adapter.dump_python(value, mode="json", warnings="error")
                if is_same(self.read(as_stored(data)), value):
                    return data
            else:
                stored = as_stored(data)
                back = self.read(stored)
                # It is valid now, and is not checked again: a time in the future may have passed.
                if type(back) is type(value) is type(DESCRIBED.read(stored)):
                    return {AS: _DESCRIBED, VALUE: data}
                if is_same(back, value) or (not strict and str(back) == value):
                    return data
        raise self.refusal(value)

    def read(self, data: Any) -> Any:
        if is_marked(data, AS):
            return DESCRIBED.read(data[VALUE])
        with pydantic_errors(self.label):
            return self._adapter.validate_python(DESCRIBED.read(data), strict=False)


class Secret(Form):
    """SecretStr and its kin. `held` is the form of what they hold."""

    is_native, json_types = False, frozenset({dict})

    def __init__(self, annotation: Any, kind: Any, held: Form) -> None:
        self._kind, self.label, self._held = kind, kind.__name__, Hidden(held)
        self._bare = Validated(annotation, self.label)

    def write(self, value: Any, strict: bool) -> Any:
        if type(value) is not self._kind:
            raise self.refusal(value)
        return self._held.write(value.get_secret_value(), strict)

    def read(self, data: Any) -> Any:
        # Without its mark, someone has typed it.
        return self._kind(self._held.read(data)) if is_hidden(data) else self._bare.read(data)


def _parts_of(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _parts_of(argument)


@contextlib.contextmanager
def pydantic_errors(label: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        # pydantic's own message quotes the input, which may be a secret.
        problems = (f"{'.'.join(map(str, e['loc'])) or 'it'}: {e['msg']}" for e in error.errors())
        raise Misfit(f"is not valid: {label} refuses {'; '.join(problems)}") from None


def as_stored(data: Any) -> Any:
    """JSON turns NaN into null, for one."""
    return msgspec.json.decode(msgspec.json.encode(data))


def is_same(one: Any, other: Any) -> bool:
    """Equal is not enough: a time is equal to the same instant in another zone."""
    return type(one) is type(other) and one == other and _text(one) == _text(other)


def _text(value: Any) -> list[str] | None:
    # In order of the letters, since a set has no order. An address in memory tells nothing.
    return None if " at 0x" in (text := repr(value)) else sorted(text)
