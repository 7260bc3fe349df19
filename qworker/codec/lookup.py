"""Finds a codec again for a type or a function, since making one takes far longer than using it."""

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from qworker.codec import Codec
from qworker.codec.annotations import annotation_of, unwrapped, written_annotations

_cached_codec = functools.lru_cache(maxsize=1024)(Codec)
_codecs_by_place: dict[tuple[str, str], Codec] = {}


def codec_of_type(annotation: Any) -> Codec:
    try:
        return _cached_codec(annotation)
    except TypeError:  # It has no hash, as `Annotated[int, []]` has none.
        return Codec(annotation)


def codec_of_result(function: Callable[..., Any]) -> Codec:
    """By the annotation of what it returns."""
    inner = unwrapped(function)
    annotation = written_annotations(inner).get("return", Any) if inspect.isroutine(inner) else Any
    if not _has_text(annotation):
        return codec_of_type(_awaited(annotation))
    # Resolving the text is slow, and a closure is a new function on every call.
    place = inner.__module__, str(annotation)
    if place not in _codecs_by_place:
        _codecs_by_place[place] = Codec(_awaited(annotation_of(inner, "return")))
    return _codecs_by_place[place]


def _has_text(annotation: Any) -> bool:
    if isinstance(annotation, str | typing.ForwardRef):
        return True
    return any(map(_has_text, getattr(annotation, "__args__", ())))


def _awaited(annotation: Any) -> Any:
    is_awaitable = getattr(annotation, "__origin__", None) in (Awaitable, Coroutine)
    return annotation.__args__[-1] if is_awaitable else annotation
