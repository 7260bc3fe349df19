"""The forms that choose among others, or narrow one: unions, literals and constraints."""

import contextlib
from typing import Any

import msgspec

from qworker.codec.forms.form import Form, Misfit, WrongType
from qworker.util.marks import HIDDEN, TYPE, VALUE, is_hidden, is_marked


class Union(Form):
    """A value is marked with its member's label, where its JSON alone would not tell."""

    def __init__(self, members: dict[str, Form]) -> None:
        self._members = members
        forms = list(members.values())
        self.label = " | ".join(form.label for form in forms).replace("NoneType", "None")
        self.json_types = frozenset().union(*(form.json_types for form in forms))
        self._ambiguous = {
            label
            for label, form in members.items()
            if any(form.json_types & other.json_types for other in forms if other is not form)
        }
        clear = (form for label, form in members.items() if label not in self._ambiguous)
        self.as_is = frozenset().union(*(form.as_is for form in clear))
        self._has_choice = self.needs_trial = len(members.keys() - {"NoneType"}) > 1

    def write(self, value: Any, strict: bool) -> Any:
        if type(value) in self.as_is:
            return value
        # A member that takes the value as it is goes before one that would convert it.
        for is_strict in (True, False) if self._has_choice and not strict else (strict,):
            misfits: list[Misfit] = []
            for label, form in self._members.items():
                try:
                    return self._marked(label, form.write(value, is_strict))
                except Misfit as misfit:
                    misfits.append(misfit)
            if any(misfit.is_final for misfit in misfits):
                break
        raise _most_telling(misfits) or self.refusal(value)

    def read(self, data: Any) -> Any:
        if type(data) in self.as_is:
            return data
        if is_marked(data, TYPE):
            if form := self._members.get(data[TYPE]):
                return form.read(data[VALUE])
            # A label such as `list[shop.Line]` changes when the class is moved.
            if "[" in data[TYPE]:
                data = data[VALUE]
        misfits = []
        for form in sorted(self._members.values(), key=lambda f: type(data) not in f.json_types):
            try:
                return form.read(data)
            except Misfit as misfit:
                misfits.append(misfit)
        raise misfits[0] if type(data) in self.json_types else self.unexpected(data)

    def _marked(self, label: str, data: Any) -> Any:
        # A value with a mark of its own is a dict, whatever its form writes otherwise.
        is_unclear = type(data) is dict and (
            TYPE in data or (self._has_choice and dict not in self._members[label].json_types)
        )
        return {TYPE: label, VALUE: data} if is_unclear or label in self._ambiguous else data


def _most_telling(misfits: list[Misfit]) -> Misfit | None:
    """That of the member which got furthest, if any took the value's own type."""
    telling = [each for each in misfits if each.path or not isinstance(each, WrongType)]
    return max(telling, key=lambda each: len(each.path), default=None)


class Literal(Form):
    needs_trial = False

    def __init__(self, choices: tuple[Any, ...], inner: Form) -> None:
        self._choices, self._inner = {(type(each), each) for each in choices}, inner
        self.label = f"Literal[{', '.join(map(repr, choices))}]"
        self.json_types = inner.json_types

    def write(self, value: Any, strict: bool) -> Any:
        try:
            data = self._inner.write(value, strict)
        except Misfit:
            raise self.refusal(value) from None
        self.read(data)
        return data

    def read(self, data: Any) -> Any:
        value = self._inner.read(data)
        if (type(value), value) not in self._choices:
            raise Misfit(f"is of type {type(value).__name__}, but not one of {self.label}")
        return value


class Wrapper(Form):
    def __init__(self, inner: Form) -> None:
        self._inner, self.label, self.json_types = inner, inner.label, inner.json_types

    def write(self, value: Any, strict: bool) -> Any:
        return self._inner.write(value, strict)

    def read(self, data: Any) -> Any:
        return self._inner.read(data)


class Hidden(Wrapper):
    """For what pydantic itself would not write out, so that no command or page shows it."""

    def write(self, value: Any, strict: bool) -> Any:
        return {HIDDEN: self._inner.write(value, strict)}

    def read(self, data: Any) -> Any:
        return self._inner.read(data[HIDDEN] if is_hidden(data) else data)


class Constrained(Wrapper):
    """An annotation with `msgspec.Meta`."""

    def __init__(self, inner: Form, annotation: Any) -> None:
        super().__init__(inner)
        self._annotation = annotation

    def read(self, data: Any) -> Any:
        value = self._inner.read(data)
        try:
            with contextlib.suppress(TypeError):  # msgspec does not know all that it holds.
                msgspec.convert(value, self._annotation)
        except msgspec.ValidationError as error:
            raise Misfit(f"breaks its constraint ({error})") from None
        return value


class Itself(Wrapper):
    """`Self`, in a field of the class that it stands for."""

    is_native = False


class Alias(Wrapper):
    """A `type` statement. It is made before what it stands for, which may contain it."""

    def __init__(self, label: str) -> None:
        self.label, self.json_types = label, frozenset()

    def stand_for(self, inner: Form) -> None:
        self._inner, self.json_types, self.as_is = inner, inner.json_types, inner.as_is
