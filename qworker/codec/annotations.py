"""Reads a function's annotations, and adapts them to what callers really pass."""

import collections.abc
import functools
import operator
import types
import typing
from typing import Any, NamedTuple

# Those that JSON has of its own.
PLAIN_TYPES = frozenset({list, dict, str, int, float, bool, type(None)})


class Unresolved(NamedTuple):
    """In place of an annotation that names something which does not exist at run time."""

    reason: str


def unwrapped(function: Any) -> Any:
    while isinstance(function, functools.partial) or hasattr(function, "__wrapped__"):
        function = getattr(function, "__wrapped__", None) or function.func
    return function


def annotation_of(function: Any, name: str) -> Any:
    """One at a time, so that a name which exists only for type checkers spoils no other."""
    function = unwrapped(function)
    try:
        only = types.SimpleNamespace(__annotations__={name: function.__annotations__[name]})
        namespace = function.__globals__
    except (AttributeError, KeyError, NameError):
        return Any
    try:
        return typing.get_type_hints(only, namespace, include_extras=True)[name]
    except (AttributeError, NameError, SyntaxError, TypeError) as error:
        return Unresolved(str(error))


def members_of(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or else the annotation alone."""
    is_annotated = typing.get_origin(annotation) is typing.Annotated
    inner = annotation.__origin__ if is_annotated else annotation
    return typing.get_args(inner) if _is_union(inner) else (annotation,)


def decodable(annotation: Any) -> Any:
    # Type checkers let an int pass for a float, so it must arrive as the int that it was.
    if annotation is float:
        return int | float
    origin: Any = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    adapted = tuple(decodable(argument) for argument in arguments)
    if origin is collections.abc.Iterable:
        return types.GenericAlias(list, adapted)
    if adapted == arguments:
        return annotation
    return functools.reduce(operator.or_, adapted) if _is_union(annotation) else origin[adapted]


def is_plain(annotation: Any) -> bool:
    """Whether decoding by it only checks a JSON value, and converts nothing."""
    arguments = typing.get_args(annotation)
    if annotation is Any or _is_union(annotation):
        return all(map(is_plain, arguments))
    kind = typing.get_origin(annotation) or annotation
    if kind is dict and arguments[:1] not in ((), (str,), (Any,)):
        return False
    return isinstance(kind, type) and kind in PLAIN_TYPES and all(map(is_plain, arguments))


def _is_union(annotation: Any) -> bool:
    return typing.get_origin(annotation) in (typing.Union, types.UnionType)
