"""Values whose writer has no annotation for them: a signal, or the result of a step whose function
declares none. Each is stored with the names of its own classes, and converted by its reader."""

import sys
from typing import Any

import msgspec

from qworker.codec import Codec, to_json
from qworker.codec.forms.catalog import form_of_class
from qworker.codec.forms.described import Classified
from qworker.codec.forms.form import Unavailable
from qworker.errors import InvalidArguments
from qworker.util.marks import CLASS, decode_without_marks
from qworker.util.text import one_line

_CLASS_MARK = to_json(CLASS)

# For classes that every process of the app can import.
DESCRIBING = Codec(Classified(form_of_class))


def encode_described(value: Any, what: str, limit: int) -> bytes:
    """It also takes a class that its reader cannot import, and has to know by its name."""
    return Codec(Classified(form_of_class, {})).encode(value, what, limit)


def decode_described(data: bytes, expected: Codec, what: str) -> Any:
    """Raises InvalidArguments unless it fits as an argument would, or as the type's own JSON."""
    try:
        try:
            value = Codec(Classified(form_of_class, expected.classes)).decode(data)
            is_json = _CLASS_MARK not in data
        except Unavailable:
            # Its sender has classes of its own.
            value, is_json = decode_without_marks(data, reveal=True), True
        if expected.is_untyped:
            return value
        try:
            return expected.decode(expected.encode(value, what, sys.maxsize))
        except InvalidArguments:
            if not is_json:
                raise
            return expected.decode(to_json(value))
    except InvalidArguments:
        raise
    except (msgspec.ValidationError, TypeError) as error:
        raise InvalidArguments(f"{what} does not fit: {one_line(str(error))}") from None
