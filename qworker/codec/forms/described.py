"""The forms of what an object holds beyond its annotations, whose marks name their own types."""

import functools
import importlib
import itertools
import math
import re
import sys
from collections.abc import Callable
from typing import Any

from qworker.codec.forms.containers import Entries, Items, Members, each_of
from qworker.codec.forms.form import Form, Misfit, Unavailable
from qworker.codec.forms.scalars import SCALARS
from qworker.codec.forms.untyped import JSON_TYPES, Untyped
from qworker.util.marks import CLASS, TYPE, VALUE, is_marked


class Described(Untyped):
    """It takes the built-in types that have a form."""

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
        if type(value) is float and math.isinf(value):
            return {TYPE: "float", VALUE: str(value)}
        is_object = type(value) is dict and set(map(type, value)) <= {str}
        if is_object and value.keys().isdisjoint((TYPE, CLASS)):
            return super().write(value, strict)
        if form := self._marked.get(type(value)):
            return {TYPE: form.label, VALUE: form.write(value, strict)}
        return super().write(value, strict)

    def read(self, data: Any) -> Any:
        if is_marked(data, TYPE) and (form := self._by_label.get(data[TYPE])):
            return form.read(data[VALUE])
        if is_marked(data, TYPE) and data[TYPE] == "float":
            return float(data[VALUE])
        if type(data) is dict:
            return self._dict.read(data)
        return each_of(itertools.repeat(self.read), data) if type(data) is list else data


class Classified(Described):
    """It also takes a value of any other class that has a form, such as an enum or a model, and
    notes where that class is defined. Nothing but a form ever builds the value.

    With `known`, it also takes classes that cannot be imported, and finds those there by their
    short names."""

    is_native = False

    def __init__(
        self, form_of_class: Callable[[type], Form | None], known: dict[str, type] | None = None
    ) -> None:
        super().__init__()
        self._form_of_class, self._known = form_of_class, known
        self.needs_trial = known is not None

    def write(self, value: Any, strict: bool) -> Any:
        kind = type(value)
        if kind in JSON_TYPES or kind in self._marked or not (form := self._form_of_class(kind)):
            return super().write(value, strict)
        name = name_of_class(kind)
        if self._known is not None:
            self._known[kind.__name__] = kind
        elif class_named(name) is not kind:
            raise Misfit(
                f"is of type {kind.__name__}, which no annotation names and a worker could not "
                "find; annotate it, or define that class at the top of a module"
            )
        return {CLASS: name, VALUE: form.write(value, strict)}

    def read(self, data: Any) -> Any:
        if not is_marked(data, CLASS):
            return super().read(data)
        short_name = re.split("[.:]", data[CLASS])[-1]
        kind = (self._known or {}).get(short_name) or class_named(data[CLASS])
        if not isinstance(kind, type) or not (form := self._form_of_class(kind)):
            raise Unavailable(f"the class {data[CLASS]} is not loaded; import it beside the job")
        return form.read(data[VALUE])


def name_of_class(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def class_named(name: str) -> Any:
    """Stored data does not get to run a script, nor to import a package that the app has not."""
    module, _, path = name.partition(":")
    if "__main__" in module or module.partition(".")[0] not in sys.modules:
        return None
    try:
        return functools.reduce(getattr, path.split("."), importlib.import_module(module))
    except AttributeError, ImportError, ValueError:
        return None


DESCRIBED = Described()
