"""Reads the annotations of functions and classes.

It reads one at a time, so that a name which exists only for type checkers spoils no other.
"""

import annotationlib
import collections.abc
import functools
import inspect
import operator
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

# Those that JSON has of its own.
PLAIN_TYPES = frozenset({list, dict, str, int, float, bool, type(None)})

# Annotations are evaluated as they are read, and by default one missing name spoils them all.
_LENIENT = annotationlib.Format.FORWARDREF


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function, annotation_format=_LENIENT)


def written_annotations(owner: Any) -> dict[str, Any]:
    return annotationlib.get_annotations(owner, format=_LENIENT)


class Unresolved:
    """In place of an annotation that names something which does not exist at run time."""

    def __init__(self, written: Any, error: Exception) -> None:
        self.written = str(getattr(written, "__forward_arg__", written))
        self.advice = (
            f"its annotation cannot be read at run time ({error}), so define or import that at "
            "the top of the module"
        )


def unwrapped(function: Any) -> Any:
    """The function whose code runs at last: under decorators, in a partial, or in an object."""
    while isinstance(function, functools.partial) or hasattr(function, "__wrapped__"):
        function = getattr(function, "__wrapped__", None) or function.func
    if inspect.isfunction(function):
        return function
    call = inspect.getattr_static(type(function), "__call__", None)
    return unwrapped(call) if inspect.isfunction(call) else function


def annotation_of(function: Any, name: str) -> Any:
    function = unwrapped(function)
    if not hasattr(function, "__globals__"):
        return Any
    written = written_annotations(function).get(name, Any)
    return _resolved(written, function.__globals__, _type_parameters(function))


def field_annotations(annotation: Any) -> dict[str, Any]:
    """Those of a class and its bases. `annotation` may have type arguments, as in `Page[int]`."""
    kind = typing.get_origin(annotation) or annotation
    bindings, hints = _bindings(annotation), {}
    for base in reversed(kind.__mro__):
        namespace = getattr(sys.modules.get(base.__module__), "__dict__", {})
        inner = {name: each for name, each in vars(base).items() if isinstance(each, type)}
        local = {base.__name__: base, **inner, **_type_parameters(base)}
        for name, written in written_annotations(base).items():
            hints[name] = substituted(_resolved(written, namespace, local), bindings.get(base, {}))
    return hints


def _bindings(annotation: Any) -> dict[type, dict[Any, Any]]:
    """For the class and each of its bases, what its type variables stand for."""
    kind = typing.get_origin(annotation) or annotation
    parameters = getattr(kind, "__parameters__", ())
    own = dict(zip(parameters, typing.get_args(annotation), strict=False))
    bindings = {kind: own}
    for base in getattr(kind, "__dict__", {}).get("__orig_bases__", getattr(kind, "__bases__", ())):
        if typing.get_origin(base) not in (typing.Generic, typing.Protocol):
            bindings = _bindings(substituted(base, own)) | bindings
    return bindings


def substituted(annotation: Any, bindings: dict[Any, Any]) -> Any:
    if isinstance(annotation, typing.TypeVar):
        return bindings.get(annotation, annotation)
    if bindings and typing.get_origin(annotation) and annotation.__parameters__:
        return annotation[tuple(bindings.get(each, each) for each in annotation.__parameters__)]
    return annotation


def _type_parameters(owner: Any) -> dict[str, Any]:
    return {each.__name__: each for each in getattr(owner, "__type_params__", ())}


def _resolved(written: Any, namespace: dict[str, Any], local: dict[str, Any]) -> Any:
    # As a class's, since only there does `typing` allow such things as Final.
    only = type("Only", (), {"__annotations__": {"it": written}})
    try:
        return typing.get_type_hints(only, namespace, local, include_extras=True)["it"]
    except (AttributeError, NameError, SyntaxError, TypeError) as error:
        return Unresolved(written, error)


def allowing(annotation: Any, default: Any) -> Any:
    """`limit: int = None` means `int | None`."""
    if default is not None or annotation is Any or isinstance(annotation, Unresolved):
        return annotation
    try:
        return typing.Optional[annotation]  # noqa: UP045
    except TypeError:  # It is not a type.
        return annotation


def members_of(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or else the annotation alone."""
    is_annotated = typing.get_origin(annotation) is typing.Annotated
    inner = annotation.__origin__ if is_annotated else annotation
    return typing.get_args(inner) if is_union(inner) else (annotation,)


def decodable(annotation: Any) -> Any:
    """The annotation as msgspec should decode by it."""
    # An int is stored for a float only if it is too large to be one.
    if annotation is float:
        return int | float
    origin: Any = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    adapted = tuple(decodable(argument) for argument in arguments)
    if origin is collections.abc.Iterable:
        return types.GenericAlias(list, adapted)
    if adapted == arguments:
        return annotation
    return functools.reduce(operator.or_, adapted) if is_union(annotation) else origin[adapted]


def is_plain(annotation: Any) -> bool:
    """Whether decoding by it only checks a JSON value, and converts nothing."""
    arguments = typing.get_args(annotation)
    if annotation is Any or is_union(annotation):
        return all(map(is_plain, arguments))
    kind = typing.get_origin(annotation) or annotation
    if kind is dict and arguments[:1] not in ((), (str,), (Any,)):
        return False
    return isinstance(kind, type) and kind in PLAIN_TYPES and all(map(is_plain, arguments))


def is_union(annotation: Any) -> bool:
    return typing.get_origin(annotation) is typing.Union
