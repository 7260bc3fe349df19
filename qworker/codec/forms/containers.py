"""The forms of lists, tuples, sets and dicts."""

import collections
import itertools
import reprlib
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import msgspec

from qworker.codec.forms.form import Form, Misfit
from qworker.codec.stand_ins import has_repeated_keys, items_of
from qworker.util.marks import PAIRS


class Items(Form):
    """Any number of items of one form, which arrive in a `kind`."""

    json_types, needs_trial = frozenset({list}), False

    def __init__(self, kind: type, item: Form, label: str, *, in_any_order: bool = False) -> None:
        self._kind, self._item, self.label, self._in_any_order = kind, item, label, in_any_order

    def write(self, value: Any, strict: bool) -> Any:
        if getattr(value, "maxlen", None) is not None and self._kind is collections.deque:
            raise Misfit("is a deque that would lose its maxlen; pass deque(items)")
        is_barred = strict and type(value) is not self._kind
        if is_barred or (items := items_of(value, in_any_order=self._in_any_order)) is None:
            raise self.refusal(value)
        if set(map(type, items)) <= self._item.as_is:
            return items
        return each_of(itertools.repeat(self._item.write), items, strict)

    def read(self, data: Any) -> Any:
        if type(data) is not list:
            raise self.unexpected(data)
        if not set(map(type, data)) <= self._item.as_is:
            data = each_of(itertools.repeat(self._item.read), data)
        try:
            return self._kind(data)
        except TypeError:
            raise Misfit("has a member that a set cannot hold") from None


class Members(Items):
    """A set's members are written in order, so that equal sets give equal JSON."""

    needs_trial = True

    def __init__(self, kind: type, item: Form, label: str) -> None:
        super().__init__(kind, item, label, in_any_order=True)

    def write(self, value: Any, strict: bool) -> Any:
        if not isinstance(value, Set):
            raise self.refusal(value)
        return sorted(super().write(value, strict), key=msgspec.json.encode)


class Row(Form):
    """A tuple with a form for each place."""

    json_types, needs_trial = frozenset({list}), False

    def __init__(self, places: list[Form], label: str) -> None:
        self._places, self.label = places, label

    def write(self, value: Any, strict: bool) -> Any:
        items = None if strict and type(value) is not tuple else items_of(value, in_any_order=False)
        if items is None:
            raise self.refusal(value)
        return each_of((place.write for place in self._places), self._counted(items), strict)

    def read(self, data: Any) -> Any:
        if type(data) is not list:
            raise self.unexpected(data)
        return tuple(each_of((place.read for place in self._places), self._counted(data)))

    def _counted(self, items: list[Any]) -> list[Any]:
        if len(items) != len(self._places):
            raise Misfit(f"has {len(items)} items, where {self.label} has {len(self._places)}")
        return items


class Entries(Form):
    """A dict. `has_text_keys` says that its keys are only ever text, and so need no mark."""

    json_types = frozenset({dict})

    def __init__(self, kind: type, key: Form, item: Form, label: str, has_text_keys: bool) -> None:
        self._kind, self._key, self._item, self.label = kind, key, item, label
        self._has_text_keys, self.needs_trial = has_text_keys, not has_text_keys
        # JSON has no way to tell the key 1 from the key "1".
        self._needs_pairs = set(key.json_types) not in ({str}, {int}, {float})

    def write(self, value: Any, strict: bool) -> Any:
        if type(value) is not self._kind:
            value = entries_of(value, strict, self)
        keys, items = [], []
        for key, item in value.items():
            keys.append(self._written_key(key, strict))
            try:
                items.append(self._item.write(item, strict))
            except Misfit as misfit:
                raise misfit.within(f"[{reprlib.repr(key)}]") from None
        if self._has_text_keys or not (self._needs_pairs or dict in set(map(type, keys))):
            if len(data := dict(zip(keys, items, strict=True))) < len(keys):
                raise Misfit("has two keys that would arrive as one")
            return data
        return {PAIRS: list(map(list, zip(keys, items, strict=True)))}

    def read(self, data: Any) -> Any:
        if type(data) is not dict:
            raise self.unexpected(data)
        are_pairs = not self._has_text_keys and data.keys() == {PAIRS}
        entries = self._kind()
        try:
            for key, item in data[PAIRS] if are_pairs else data.items():
                read_key = self._key.read(key) if are_pairs else self._key_from(key)
                entries[read_key] = self._item.read(item)
        except Misfit as misfit:
            raise misfit.within(f"[{reprlib.repr(key)}]") from None
        return entries

    def _written_key(self, key: Any, strict: bool) -> Any:
        try:
            written = self._key.write(key, strict)
        except Misfit as misfit:
            raise misfit.within(" has a key that") from None
        if self._has_text_keys and type(written) is not str:
            raise untyped_key(key)
        return written

    def _key_from(self, text: str) -> Any:
        try:
            return self._key.read(text)
        except Misfit as misfit:
            try:
                return self._key.read(msgspec.json.decode(text))
            except ValueError:
                raise misfit from None


def each_of(steps: Iterable[Callable[..., Any]], items: list[Any], *options: bool) -> list[Any]:
    """Puts each item through its step, and notes the place of one that does not fit."""
    done = []
    try:
        for step, item in zip(steps, items, strict=False):
            done.append(step(item, *options))
    except Misfit as misfit:
        raise misfit.within(f"[{len(done)}]") from None
    return done


def entries_of(value: Any, strict: bool, form: Form) -> dict[Any, Any]:
    if strict or not issubclass(type(value), Mapping):
        raise form.refusal(value)
    if has_repeated_keys(value):
        raise Misfit(
            f"is of type {type(value).__name__}, and has several values for one key; "
            "pass a dict with a list for each key"
        )
    return dict(value.items())


def untyped_key(key: Any) -> Misfit:
    name = type(key).__name__
    return Misfit(
        f"has a key that is of type {name} and would arrive as str; "
        f"annotate the dict as dict[{name}, Any], or convert its keys"
    )
