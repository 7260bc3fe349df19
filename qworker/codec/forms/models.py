"""The forms of pydantic's models and types. pydantic is imported only once one is met.

A model is stored field by field, and rebuilt as it was. Its own JSON would not do: that leaves
some fields out and renames others, and its validators would run on their own output.
"""

import contextlib
import functools
import typing
from collections.abc import Iterator
from typing import Any

import msgspec

from qworker.codec.forms.attributes import (
    read_attributes,
    remade_attributes,
    write_attributes,
)
from qworker.codec.forms.choices import Hidden, Wrapper
from qworker.codec.forms.described import DESCRIBED
from qworker.codec.forms.form import Form, Misfit
from qworker.codec.forms.records import Field, FormOf, Record
from qworker.codec.forms.untyped import JSON_TYPES
from qworker.util.marks import (
    AS,
    DEFAULTED,
    HIDDEN,
    SOURCE,
    VALUE,
    is_hidden,
    is_marked,
    without_marks,
)

_EXTRA = "$extra"
# The rule for a value that is read as it was, whatever its annotation says.
_DESCRIBED = "described"
# In format 1, beside a model's own JSON: the path of each field that was not set.
_UNSET = "$unset"


class Model(Record):
    # Its own code runs again only if it is written with a mark, and that calls for a trial anyway.
    is_native = needs_trial = False

    def fill(self, annotation: Any, form_of: FormOf) -> None:
        if not self.kind.__pydantic_complete__ and self.kind.model_fields:
            self.kind.model_rebuild(raise_errors=False)
        keeps_values = bool(self.kind.model_config.get("use_enum_values"))
        self.fields = []
        for name, info in self.kind.model_fields.items():
            form: Form = _Held(
                form_of(info.annotation), self._others, info.annotation, keeps_values
            )
            form = Hidden(form) if info.exclude else form
            self.fields.append(Field(name, name, form, False, info.default))
        self._names = frozenset(self.kind.model_fields)
        self._required = {n for n, info in self.kind.model_fields.items() if info.is_required()}
        self._takes_extra = self.kind.model_config.get("extra") == "allow"

    def write(self, value: Any, strict: bool) -> Any:
        if type(value) is not self.kind and (
            strict or _generic(type(value)) != _generic(self.kind)
        ):
            raise self.refusal(value)
        if hasattr(self.kind, "__mapper__"):
            raise self.refusal(value)
        values = value.__dict__
        try:
            data = self._write_fields(values, False)
        except Misfit as misfit:
            data = self._write_with_source(value, misfit)
        if not values.keys() >= self._required:
            raise Misfit(f"lacks {min(self._required - values.keys())!r}, which {self.label} needs")
        data[DEFAULTED] = sorted(self._names - value.__pydantic_fields_set__)
        if value.__pydantic_extra__:
            try:
                data[_EXTRA] = self._others.write(value.__pydantic_extra__, False)
            except Misfit as misfit:
                raise misfit.within(".model_extra") from None
        if value.__pydantic_private__ or not values.keys() <= self._names:
            data |= write_attributes(value, self._others)
            if (remade := remade_attributes(data)) and SOURCE not in data:
                fresh = self.kind.model_construct(**{n: values[n] for n in self._names & {*values}})
                # Then it is its validators that make them.
                if remade_attributes(write_attributes(fresh, self._others)) != remade:
                    data[SOURCE] = {HIDDEN: _own_json(value)}
        return data

    def read(self, data: Any) -> Any:
        data = self._unmarked(data)
        if type(data) is not dict or DEFAULTED not in data:
            return self._from_own_json(data)
        try:
            values = self._read_fields(data)
        except Misfit:
            return self._from_other_fields(data)
        extra = self._others.read(data[_EXTRA]) if _EXTRA in data else {}
        is_usual = len(values) == len(self._names) == len(data) - 1
        if is_usual and not self.kind.__private_attributes__:
            model = self.kind.__new__(self.kind)
            model.__setstate__(
                {
                    "__dict__": values,
                    "__pydantic_fields_set__": values.keys() - data[DEFAULTED],
                    "__pydantic_extra__": extra if self._takes_extra else None,
                    "__pydantic_private__": None,
                }
            )
            return model
        if any(key not in self._names and key[:1] != "$" for key in data) or not (
            SOURCE in data or self._required <= values.keys()
        ):
            return self._from_other_fields(data)
        return self._rebuilt(data, values, extra)

    def _rebuilt(self, data: dict[str, Any], values: dict[str, Any], extra: dict[str, Any]) -> Any:
        """pydantic supplies what was not stored, such as a field that a deploy has added."""
        if SOURCE in data:
            model = self._from_own_json(data[SOURCE][HIDDEN])
            names = self._names
        else:
            model, names = self.kind.model_construct(**values), frozenset(values)
        vars(model).update(values)
        for name, value in read_attributes(data, self._others).items():
            is_private = name in self.kind.__private_attributes__
            (model.__pydantic_private__ if is_private else vars(model))[name] = value
        if self._takes_extra:
            object.__setattr__(model, "__pydantic_extra__", extra)
        model.model_fields_set.clear()
        model.model_fields_set.update(names.difference(data[DEFAULTED]), extra)
        return model

    def _write_with_source(self, model: Any, misfit: Misfit) -> dict[str, Any]:
        """For a field of a class that only the model's own serializers and validators know."""
        data: dict[str, Any] = {}
        unwritten = []
        for name, value in vars(model).items():
            try:
                data |= self._write_fields({name: value}, False)
            except Misfit:
                unwritten.append((name, value))
        with contextlib.suppress(Exception):  # They are the app's code, and may raise anything.
            source = _own_json(model)
            back = vars(self._from_own_json(source))
            if all(_is_same(back[name], value) for name, value in unwritten):
                return data | {SOURCE: {HIDDEN: source}}
        raise misfit from None

    def _from_other_fields(self, data: dict[str, Any]) -> Any:
        """A deploy has changed the fields, so the model's validators decide what becomes of it."""
        given, values = {}, without_marks(data, reveal=True)
        for name, item in data.items():
            with contextlib.suppress(Misfit):
                values |= self._read_fields({name: item})
        for name, value in values.items():
            alias = getattr(self.kind.model_fields.get(name), "validation_alias", None)
            if name[:1] != "$" and name not in data[DEFAULTED]:
                given[alias if isinstance(alias, str) else name] = value
        is_root = self.kind.__pydantic_root_model__
        with _pydantic_errors(self.label):
            return self.kind.model_validate(given.get("root") if is_root else given, strict=False)

    def _from_own_json(self, data: Any) -> Any:
        unset = data.get(_UNSET, []) if type(data) is dict else []
        if unset:
            data = {key: item for key, item in data.items() if key != _UNSET}
        with _pydantic_errors(self.label):
            model = self.kind.model_validate_json(msgspec.json.encode(data))
        for *path, name in unset:
            with contextlib.suppress(AttributeError, LookupError, TypeError):
                functools.reduce(_part_of, path, model).model_fields_set.discard(name)
        return model


class _Held(Wrapper):
    """A model's field. Its validators may have left it with a value of any type."""

    def __init__(self, declared: Form, described: Form, annotation: Any, strict: bool) -> None:
        super().__init__(declared)
        self.as_is, self._strict = declared.as_is, strict
        self._others = {_DESCRIBED: described, "pydantic": Validated(annotation, self.label)}
        if _has_secret(annotation):
            self._others = {rule: Hidden(form) for rule, form in self._others.items()}

    def write(self, value: Any, strict: bool) -> Any:
        try:
            data = self._inner.write(value, self._strict)
            if type(data) is not dict or not is_marked(data, AS):
                return data
            first = self.refusal(value)
        except Misfit as misfit:
            first = misfit
        for rule, form in self._others.items():
            with contextlib.suppress(Misfit):
                return {AS: rule, VALUE: form.write(value, rule == _DESCRIBED)}
        raise first

    def read(self, data: Any) -> Any:
        if type(data) is dict and is_marked(data, AS) and (form := self._others.get(data[AS])):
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
                if _is_same(self.read(data), value):
                    return data
            else:
                stored = msgspec.json.decode(msgspec.json.encode(data))
                back = self.read(stored)
                # It is valid now, and is not checked again: a time in the future may have passed.
                if type(back) is type(value) is type(DESCRIBED.read(stored)):
                    return {AS: _DESCRIBED, VALUE: data}
                if _is_same(back, value) or (not strict and str(back) == value):
                    return data
        raise self.refusal(value)

    def read(self, data: Any) -> Any:
        if is_marked(data, AS):
            return DESCRIBED.read(data[VALUE])
        with _pydantic_errors(self.label):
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


def _has_secret(annotation: Any) -> bool:
    parts = typing.get_args(annotation)
    return hasattr(annotation, "get_secret_value") or any(map(_has_secret, parts))


@contextlib.contextmanager
def _pydantic_errors(label: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        # pydantic's own message quotes the input, which may be a secret.
        problems = (f"{'.'.join(map(str, e['loc'])) or 'it'}: {e['msg']}" for e in error.errors())
        raise Misfit(f"is not valid: {label} refuses {'; '.join(problems)}") from None


def _own_json(model: Any) -> Any:
    return msgspec.json.decode(
        model.model_dump_json(by_alias=True, round_trip=True, warnings=False)
    )


def _is_same(one: Any, other: Any) -> bool:
    """Equal is not enough: a time is equal to the same instant in another zone."""
    return type(one) is type(other) and one == other and _text(one) == _text(other)


def _text(value: Any) -> list[str] | None:
    # In order of the letters, since a set has no order. An address in memory tells nothing.
    return None if " at 0x" in (text := repr(value)) else sorted(text)


def _generic(kind: type) -> type:
    """`Page` for `Page[Item]`."""
    return getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") or kind


def _part_of(value: Any, step: str | int) -> Any:
    if isinstance(step, str):
        return getattr(value, step)
    return list(value.values() if isinstance(value, dict) else value)[step]
