"""Writes an annotation as text, so that another process with the same classes can check by it."""

import functools
import operator
import sys
import typing
import weakref
from pathlib import Path
from typing import Any

import msgspec

from qworker.codec.annotations import is_union
from qworker.codec.forms.described import class_named, name_of_class

# A class that is defined inside a function, as in a test, has no import path.
_referred: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary(
    {name_of_class(type(None)): type(None)}
)


def reference_to(annotation: Any) -> str | None:
    """None if it has a part that text cannot name."""
    try:
        return msgspec.json.encode(_written(annotation)).decode()
    except LookupError:
        return None


def annotation_for(reference: str | None) -> Any:
    """`Any`, unless this process has all of its classes."""
    try:
        return _read(msgspec.json.decode(reference)) if reference else Any
    except LookupError, TypeError:
        return Any


def _written(annotation: Any) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal and all(type(each) in (str, int, bool) for each in arguments):
        return ["Literal", *arguments]
    if origin is typing.Annotated:
        return _written(arguments[0])
    if is_union(annotation):
        return ["Union", *map(_written, arguments)]
    if isinstance(origin, type) and arguments:
        return [_written(origin), *map(_written, arguments)]
    if isinstance(annotation, type):
        _referred[name_of_class(annotation)] = annotation
        return name_of_class(annotation)
    if annotation is not ...:
        raise LookupError(annotation)
    return None


def _read(written: Any) -> Any:
    match written:
        case None:
            return ...
        case ["Literal", *choices]:
            return typing.Literal.__getitem__(tuple(choices))
        case ["Union", *members]:
            return functools.reduce(operator.or_, map(_read, members))
        case [origin, *arguments]:
            return _read(origin)[tuple(map(_read, arguments))]
    kind = _referred.get(written) or class_named(written) or _class_in_script(written)
    if not isinstance(kind, type):
        raise LookupError(written)
    return kind


def _class_in_script(name: str) -> Any:
    """For a process that runs the job's own file as its script."""
    module, _, inner_name = name.partition(":")
    script = sys.modules["__main__"]
    is_same = Path(getattr(script, "__file__", "")).stem == module.rpartition(".")[2]
    return getattr(script, inner_name, None) if is_same else None
