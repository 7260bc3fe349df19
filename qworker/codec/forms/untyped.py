"""The forms of values that no annotation describes."""

from typing import Any

from qworker.codec.advice import storable_base
from qworker.codec.forms.containers import Entries, Items
from qworker.codec.forms.form import Form, Misfit, WrongType
from qworker.codec.forms.scalars import JSON_SCALARS, finite
from qworker.codec.stand_ins import built_in

JSON_TYPES = JSON_SCALARS | {float, list, dict}


class Untyped(Form):
    """It takes JSON's own types. `unread` says why an annotation, if any, is of no use."""

    label, json_types, as_is, needs_trial = "Any", JSON_TYPES, JSON_SCALARS, False

    def __init__(self, unread: str = "") -> None:
        self._unread = unread
        self._list = Items(list, self, "list")
        self._dict = Entries(dict, self, self, "dict", has_text_keys=True)

    def write(self, value: Any, strict: bool) -> Any:
        held = value if strict or type(value) in JSON_TYPES else built_in(value)
        kind = type(held)
        if kind in JSON_SCALARS:
            return held
        if kind is float:
            return finite(held)
        if kind is list:
            return self._list.write(held, strict)
        if issubclass(kind, dict):
            return self._dict.write(held, strict)
        raise self.refusal(value)

    def read(self, data: Any) -> Any:
        return data

    def refusal(self, value: Any) -> Misfit:
        return WrongType(value, None, self._unread)


class Opaque(Form):
    """A class that has no form, such as `Hashable`. It takes those of JSON's types that are one."""

    def __init__(self, kind: type) -> None:
        self.label = kind.__name__
        try:
            self.json_types = frozenset(each for each in JSON_TYPES if issubclass(each, kind))
        except TypeError:  # It is a protocol that cannot be checked.
            self.json_types = JSON_TYPES

    def write(self, value: Any, strict: bool) -> Any:
        if not self.json_types and (base := storable_base(type(value))):
            raise Misfit(
                f"is of type {type(value).__name__}, where the annotation is {self.label}, which "
                f"cannot be stored; annotate it as {base.__name__}"
            )
        if type(data := UNTYPED.write(value, strict)) not in self.json_types:
            raise Misfit(f"cannot arrive as {self.label}; annotate it as {type(data).__name__}")
        return data

    def read(self, data: Any) -> Any:
        if type(data) not in self.json_types:
            raise self.unexpected(data)
        return data


UNTYPED = Untyped()
