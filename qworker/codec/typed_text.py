"""Reads a value as a person types it on a command line, by its annotation."""

import contextlib
import json
from datetime import timedelta
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from qworker.codec import Codec
from qworker.codec.fields import fields_of, is_model
from qworker.errors import InvalidArguments
from qworker.util import durations
from qworker.util.text import one_line

HOW_TO_TYPE = "Write lists and objects as JSON, and times like 2027-01-31T10:00:00Z"
_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_typed_signal(codec: Codec, text: str, what: str) -> Any:
    """Unlike an argument's, a signal's text may always be JSON, even for a string."""
    try:
        if text.lstrip().startswith(('"', "[", "{") if codec.is_untyped else '"'):
            return codec.decode(text)
        return read_typed(codec, text)
    except Exception as error:  # A dataclass's own checks may raise anything.
        problem = "" if codec.has_secrets else f": {one_line(str(error) or repr(error))}"
        raise InvalidArguments(f"{what} does not fit{problem}. {HOW_TO_TYPE}") from None


def read_typed(codec: Codec, text: str) -> Any:
    kinds, word = [kind for kind in codec.kinds if kind is not type(None)], text.strip().lower()
    if text == "null" and len(kinds) < len(codec.kinds):
        return None
    if kinds in ([str], [bytes]):
        return text if kinds == [str] else text.encode(errors="surrogateescape")
    if len(kinds) == 1 and hasattr(kinds[0], "get_secret_value") and not word.startswith("{"):
        return codec.decode(json.dumps(text))
    if kinds == [timedelta]:
        return timedelta(seconds=durations.parse(text))
    if kinds == [bool] and word in _WORDS:
        return _WORDS[word]
    if kinds in ([int], [float]):
        with contextlib.suppress(ValueError):
            return kinds[0](text)
    spelling = {"true": "true", "false": "false", "none": "null"}.get(word, text)
    try:
        given = msgspec.json.decode(spelling)
    except ValueError:
        return codec.decode(json.dumps(text if Any in kinds else text.strip()))
    if codec.has_decimals and codec.native is None:
        json.loads(spelling, parse_float=_check_digits)
    try:
        value = codec.decode(spelling)
    except msgspec.ValidationError:
        if word.startswith(("[", "{")):
            raise
        # Such as a Path or an enum whose text is a number.
        return codec.decode(json.dumps(text.strip()))
    _check_fields(given, value)
    return value


def _check_digits(number: str) -> None:
    if Decimal(number) != Decimal(repr(float(number))):
        raise ValueError("a number has more digits than a float holds; put a Decimal in quotes")


def _check_fields(given: Any, value: Any) -> None:
    """A worker passes over a field that a deploy has removed. Here it is a typing error."""
    if isinstance(given, list) and isinstance(value, list | tuple):
        for pair in zip(given, value, strict=False):
            _check_fields(*pair)
    # Models and structs have settings of their own for unknown fields.
    elif isinstance(given, dict) and not (is_model(type(value)) or isinstance(value, Struct)):
        fields = value if isinstance(value, dict) else fields_of(value)
        if fields is None or (fields is value and len(fields) == len(given)):
            fields = given | (fields or {})
        for key, item in given.items():
            if key not in fields and not key.startswith("$"):
                raise ValueError(f"it has no field {key!r}, only {', '.join(map(str, fields))}")
            _check_fields(item, fields.get(key))
