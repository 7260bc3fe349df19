"""The forms of values that no annotation describes."""

import itertools
from typing import Any

from qworker.codec.forms.containers import Entries, Items, Members, each_of
from qworker.codec.forms.form import Form, Misfit, WrongType
from qworker.codec.forms.scalars import JSON_SCALARS, SCALARS, finite
from qworker.codec.stand_ins import built_in
from qworker.util.marks import TYPE, VALUE, is_marked

JSON_TYPES = JSON_SCALARS | {float, list, dict}


class Untyped(Form):
    """It takes JSON's own types. `unread` says why an annotation, if any, cannot be read."""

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
        if not self.json_types and type(value).__module__ == "builtins":
            raise Misfit(
                f"is of type {type(value).__name__}, where the annotation is {self.label}, which "
                "cannot be stored; annotate it as what is passed"
            )
        if type(data := UNTYPED.write(value, strict)) not in self.json_types:
            raise Misfit(f"cannot arrive as {self.label}; annotate it as {type(data).__name__}")
        return data

    def read(self, data: Any) -> Any:
        if type(data) not in self.json_types:
            raise self.unexpected(data)
        return data


class Described(Untyped):
    """For what an object holds beyond its annotations. A mark names each type that JSON lacks."""

    def __init__(self) -> None:
        super().__init__()
        self._marked: dict[type, Form] = {
            **{kind: form for kind, form in SCALARS.items() if kind not in JSON_TYPES},
            tuple: Items(tuple, self, "tuple"),
            set: Members(set, self, "set"),
            frozenset: Members(frozenset, self, "frozenset"),
            dict: Entries(dict, self, self, "dict", has_text_keys=False),
        }
        self._by_label = {form.label: form for form in self._marked.values()}

    def write(self, value: Any, strict: bool) -> Any:
        is_object = type(value) is dict and TYPE not in value and set(map(type, value)) <= {str}
        if not is_object and (form := self._marked.get(type(value))):
            return {TYPE: form.label, VALUE: form.write(value, strict)}
        return super().write(value, strict)

    def read(self, data: Any) -> Any:
        if is_marked(data, TYPE) and (form := self._by_label.get(data[TYPE])):
            return form.read(data[VALUE])
        if type(data) is dict:
            return self._dict.read(data)
        return each_of(itertools.repeat(self.read), data) if type(data) is list else data


UNTYPED, DESCRIBED = Untyped(), Described()
